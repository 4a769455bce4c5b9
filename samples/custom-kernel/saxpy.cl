/* The kernel for xpu, in OpenCL C; Makefile.am turns it into SPIR-V. clang allows no pointer in a
 * struct that a kernel takes, so the addresses arrive as integers. */
typedef struct saxpy_vectors {
    ulong x;
    ulong y;
    long count;
} saxpy_vectors;

kernel void saxpy(float a, saxpy_vectors vectors)
{
    const long i = get_global_id(0);
    if (i < vectors.count)
        ((global float *)vectors.y)[i] += a * ((global const float *)vectors.x)[i];
}
