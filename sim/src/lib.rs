//! A simulated continuous-batching LLM server.
