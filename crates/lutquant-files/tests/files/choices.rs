/// Turns any bytes into decisions, one byte each. Once they run out, every decision takes the first option.
pub struct Choices<'a>(pub &'a [u8]);

impl Choices<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) % count
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Data for a tensor: four chosen bytes, over and over.
    pub fn data(&mut self, size: u64) -> impl Iterator<Item = u8> + use<> {
        [(); 4].map(|()| self.byte()).into_iter().cycle().take(size as usize)
    }
}
