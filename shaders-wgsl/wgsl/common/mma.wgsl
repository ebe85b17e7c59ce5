// Cooperative matrices: square fragments that a subgroup multiplies and accumulates (MMA), from f16 into f32.
//
// A fragment must lie at a multiple of 16 bytes, and NVIDIA's compiler aligns an array only as far as its elements
// need. So the size of every workgroup variable in such a kernel must be a multiple of 16, or loads read wrong numbers.

enable f16;
enable wgpu_cooperative_matrix;
// naga counts every variable as non-uniform, and so would refuse fragments in any loop.
diagnostic(off, derivative_uniformity);

const MMA_DIM = 16u; // param: the rows and the columns of a fragment
alias FragA = coop_mat16x16<f16, A>; // param: of MMA_DIM
alias FragB = coop_mat16x16<f16, B>; // param: of MMA_DIM
alias Acc = coop_mat16x16<f32, C>; // param: of MMA_DIM
