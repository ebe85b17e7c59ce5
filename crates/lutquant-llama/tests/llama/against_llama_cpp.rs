//! Each kind of model against llama.cpp.

macro_rules! models {
    ($($module:ident: $name:literal,)*) => {
        $(mod $module {
            #[test]
            fn at_exact() {
                crate::figures::at_exact($name);
            }

            #[test]
            fn at_fast() {
                crate::figures::at_fast($name);
            }
        })*

        #[test]
        fn every_tiny_model_is_tested() {
            assert_eq!([$($name),*], xtask_models::TINY_MODELS);
        }
    };
}

models! {
    llama: "llama",
    llama_linear: "llama-linear",
    llama_tekken: "llama-tekken",
    qwen2: "qwen2",
    qwen2_fused: "qwen2-fused",
    qwen3: "qwen3",
    qwen3moe: "qwen3moe",
    granitehybrid: "granitehybrid",
    granitehybrid_dense: "granitehybrid-dense",
    gpt_oss: "gpt-oss",
    qwen35: "qwen35",
    qwen35moe: "qwen35moe",
}
