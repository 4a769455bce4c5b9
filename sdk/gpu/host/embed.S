/* Embeds NAME.image, from the current folder, for each NAME in GPU_MODULES. See images.h. */

    .section .rodata
    .irp name, GPU_MODULES
.Lname_\name:
    .asciz "\name"
    .balign 64
.Lbegin_\name:
    .incbin "\name\().image"
.Lend_\name:
    .endr

    .section .data.rel.ro, "aw"
    .balign 8
    .globl gpu_images, gpu_image_count
    .hidden gpu_images, gpu_image_count
gpu_images:
    .irp name, GPU_MODULES
    .quad .Lname_\name, .Lbegin_\name, .Lend_\name - .Lbegin_\name
    .endr
gpu_image_count:
    .long (gpu_image_count - gpu_images) / 24

    .section .note.GNU-stack, "", %progbits
