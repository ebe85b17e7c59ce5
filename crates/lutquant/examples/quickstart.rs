//! From quantized bytes to a result.

use lutquant::{Context, Format, Matrix};

fn main() -> Result<(), lutquant::Error> {
    // Two rows of one IQ4_NL block each: an f16 scale (1, then 2), and 32 codes that select the level 1.
    let bytes = [&[0x00, 0x3C][..], &[0x88; 16], &[0x00, 0x40], &[0x88; 16]].concat();
    let y = pollster::block_on(async {
        let gpu = Context::request().await?;
        let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[2, 32], &bytes)?).await?;
        gpu.multiply(&weights, &[1.0; 32]).await
    })?;
    println!("y = {y:.1?}");
    assert!((y[0] - 32.0).abs() < 0.01 && (y[1] - 64.0).abs() < 0.01);
    Ok(())
}
