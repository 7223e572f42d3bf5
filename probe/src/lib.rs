//! One run of infercanary: pacing, prompts, streaming, server and GPU sampling.
