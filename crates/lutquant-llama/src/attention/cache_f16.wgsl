// A cache of f16, which needs no device feature.

// import lutquant-llama/attention/layout: Octet
alias Cached = vec4u;

fn to_cached(numbers: Octet) -> Cached {
    return Cached(pack_four(numbers[0]), pack_four(numbers[1]));
}

fn from_cached(cached: Cached) -> Octet {
    return Octet(unpack_four(cached.xy), unpack_four(cached.zw));
}

// Unlike `clamp`, this lets a NaN through to the logits, where it is reported.
fn within_f16(four: vec4f) -> vec4f {
    const MOST = vec4(65504.0);
    return select(four, sign(four) * MOST, abs(four) > MOST);
}

fn pack_four(four: vec4f) -> vec2u {
    let bounded = within_f16(four);
    return vec2(pack2x16float(bounded.xy), pack2x16float(bounded.zw));
}

fn unpack_four(packed: vec2u) -> vec4f {
    return vec4(unpack2x16float(packed.x), unpack2x16float(packed.y));
}
