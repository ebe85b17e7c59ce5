//! What must hold for any bytes at all. The mutation tests and the fuzz targets share this file.

use lutquant_files::{Error, GgufHeader, Model, Parsed};

/// Opens `file` and uses all of it. Only errors of one printable line may stop that.
pub fn exercise(file: &[u8]) {
    let opened = Model::from_bytes(file.to_vec());
    if file.starts_with(b"GGUF") {
        match (&opened, header_in_pieces(file)) {
            (Ok(model), Ok(header)) => assert!(model.tensors().eq(header.tensors())),
            (Err(whole), Err(in_pieces)) => assert_eq!(*whole, in_pieces),
            (whole, in_pieces) => panic!("whole: {whole:?}, but in pieces: {in_pieces:?}"),
        }
    }
    if let Err(error) = opened.map(|model| use_everything(&model, file.len() as u64)) {
        assert_printable(&error.to_string());
    }
}

fn header_in_pieces(file: &[u8]) -> Result<GgufHeader, Error> {
    let mut have = file.len().min(30);
    loop {
        match GgufHeader::parse(&file[..have], file.len() as u64)? {
            Parsed::Header(header) => return GgufHeader::join([header]),
            Parsed::NeedPrefix(length) => {
                assert!(length > have as u64 && length <= file.len() as u64);
                have = length as usize;
            }
        }
    }
}

fn use_everything(model: &Model, file_length: u64) {
    for (_, value) in model.metadata_entries() {
        assert_printable(&value.to_string());
    }
    assert_printable(&model.tensor("\nno such tensor").map_or_else(|error| error.to_string(), |_| String::new()));
    for info in model.tensors() {
        assert!(info.size_in_bytes() <= file_length);
        if let Err(error) = use_tensor(model, info.name()) {
            assert_printable(&error.to_string());
        }
    }
}

fn use_tensor(model: &Model, name: &str) -> Result<(), Error> {
    let tensor = model.tensor(name)?;
    let (info, count) = (tensor.info(), tensor.info().row_count());
    assert!(tensor.scales().iter().all(|scale| scale.is_finite()));
    let has_blocks = info.element_type().size_in_bytes(1).is_none() && info.element_type().ggml_id().is_some();
    if has_blocks && count > 0 && name.ends_with(".weight") {
        let is_scaled =
            [".scale", "_scale_2", "_global_scale"].iter().any(|end| model.info(&format!("{name}{end}")).is_some());
        assert!(!is_scaled || !tensor.scales().is_empty(), "a scale of {name} was dropped");
    }
    // An FP4 weight's own parts are not listed, so any of these would have been ignored.
    if let Some(layer) = name.strip_suffix(".weight").filter(|_| has_blocks) {
        for part in ["comfy_quant", "pre_quant_scale", "weight_scale", "weight_scale_2", "other"] {
            assert!(model.info(&format!("{layer}.{part}")).is_none(), "{part} of {name} was ignored");
        }
    }
    assert!(tensor.rows(0..count + 1).is_err());

    let whole = tensor.rows(0..count)?;
    assert_eq!(whole.len() as u64, info.size_in_bytes());
    assert_eq!(info.element_type().size_in_bytes(count * info.row_length()), Some(info.size_in_bytes()));
    assert_eq!([tensor.rows(0..count / 2)?, tensor.rows(count / 2..count)?].concat(), *whole);
    Ok(())
}

fn assert_printable(message: &str) {
    assert!(!message.contains(char::is_control), "{message:?}");
}
