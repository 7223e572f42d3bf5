//! The user's own prompts, from a JSON Lines file.

use serde::{Deserialize, Serialize};

use crate::text;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: String,
    pub content: String,
}

/// One line of the file. A plain prompt is a single message of the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prompt {
    /// Never empty.
    pub messages: Vec<Message>,
}

impl Prompt {
    /// A rough count, for the token budget. Runs report the server's own.
    pub(crate) fn estimated_tokens(&self) -> u32 {
        let bytes: usize = self.messages.iter().map(|message| message.content.len()).sum();
        u32::try_from(bytes.div_ceil(4)).unwrap_or(u32::MAX).max(1)
    }
}

#[derive(Deserialize)]
struct Line {
    #[serde(alias = "Prompt", alias = "PROMPT", alias = "text")]
    prompt: Option<String>,
    #[serde(alias = "Messages", alias = "MESSAGES")]
    messages: Option<Vec<Message>>,
}

/// A file of prompts, never empty.
#[derive(Debug, PartialEq, Eq)]
pub struct Prompts {
    all: Vec<Prompt>,
    digest: String,
}

impl Prompts {
    /// Reads lines of `{"prompt": ".."}` or `{"messages": [..]}`. Other keys are passed over.
    pub(crate) fn parse(file: &str) -> Result<Self, String> {
        let mut all = Vec::new();
        for (index, line) in file.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let wrong = |cause: &str| {
                format!(
                    r#"line {}: {cause}; each line must be {{"prompt": ".."}} or {{"messages": [..]}}"#,
                    index + 1
                )
            };
            let line: Line = serde_json::from_str(line).map_err(|error| wrong(&error.to_string()))?;
            let messages = match (line.prompt, line.messages) {
                (_, Some(messages)) if !messages.is_empty() => messages,
                (Some(content), _) if !content.is_empty() => vec![Message { role: "user".into(), content }],
                _ => return Err(wrong("it holds no prompt")),
            };
            all.push(Prompt { messages });
        }
        if all.is_empty() {
            return Err("it holds no prompts".into());
        }
        // Of the prompts and not of the bytes, so that other line endings are the same workload.
        let messages: Vec<_> = all.iter().map(|prompt| &prompt.messages).collect();
        let digest = text::digest(serde_json::to_vec(&messages).map_err(|error| error.to_string())?);
        Ok(Self { all, digest })
    }

    /// The prompts in the file's order.
    pub fn all(&self) -> &[Prompt] {
        &self.all
    }

    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }
}
