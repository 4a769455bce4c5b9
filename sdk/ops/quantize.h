/* The limits that quantize_linear's reference and composition share. */
#ifndef DP_OPS_QUANTIZE_H
#define DP_OPS_QUANTIZE_H

#define E5M2_LARGEST 57344.0F
#define E4M3_LAST_ROUNDED 464.0F /* the largest magnitude that rounds to 448 */

#endif
