//! The selective scan and its convolution.

mod known;
mod layouts;
mod random;
mod refusals;
