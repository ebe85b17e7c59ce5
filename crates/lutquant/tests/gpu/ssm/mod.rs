//! The ops with a state: the selective scan, its convolution, and Gated DeltaNet.

mod delta_net;
mod known;
mod layouts;
mod random;
mod refusals;
