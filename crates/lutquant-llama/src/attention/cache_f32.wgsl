// A cache of f32.

// import lutquant-llama/attention/layout: Octet
alias Cached = Octet;

fn to_cached(numbers: Octet) -> Cached {
    return numbers;
}

fn from_cached(cached: Cached) -> Octet {
    return cached;
}
