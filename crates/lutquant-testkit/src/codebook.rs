/// What is known of a codebook apart from its text.
#[derive(Clone, Copy, Debug)]
pub struct Codebook {
    /// The text, one entry a line.
    pub text: &'static str,
    /// The number of entries.
    pub entries: u32,
    /// The numbers in an entry.
    pub width: usize,
    /// The numbers that occur, in rising order.
    pub values: &'static [i8],
    /// The sum of all numbers.
    pub sum: i32,
}

impl Codebook {
    /// Reads the entries, without the formats' own parser, and checks them against the other fields.
    pub fn read(&self) -> Vec<Vec<i8>> {
        let numbers_of = |line: &str| line.split_whitespace().map(|number| number.parse().unwrap()).collect();
        let entries: Vec<Vec<i8>> = self.text.lines().map(numbers_of).collect();
        assert_eq!(entries.len(), self.entries as usize);
        assert!(entries.iter().all(|entry| entry.len() == self.width));

        let mut numbers = entries.concat();
        assert_eq!(numbers.iter().copied().map(i32::from).sum::<i32>(), self.sum);
        numbers.sort_unstable();
        numbers.dedup();
        assert_eq!(numbers, self.values);
        entries
    }
}
