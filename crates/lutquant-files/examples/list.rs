//! Lists a model's metadata and tensors: `cargo run -p lutquant-files --example list -- MODEL`.

use std::process::ExitCode;

use lutquant_files::{Error, Escaped, Model};

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: list MODEL");
        return ExitCode::from(2);
    };
    match Model::open(path).and_then(|model| list(&model)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn list(model: &Model) -> Result<(), Error> {
    for (key, value) in model.metadata_entries() {
        println!("{} = {value}", Escaped(key));
    }
    for info in model.tensors() {
        print!(
            "{:40} {:8} {:?}, {} bytes",
            Escaped(info.name()),
            info.element_type(),
            info.shape(),
            info.size_in_bytes()
        );
        match info.refusal() {
            Some(refusal) => println!(", refused: {refusal}"),
            None => println!(", scales {:?}", model.tensor(info.name())?.scales()),
        }
    }
    Ok(())
}
