//! The prompts that every server is asked. Their replies are short, so that a check takes seconds.

use serde_json::{Map, Value, json};

use crate::{
    Api, Message,
    config::{Expect, Schema},
    text,
};

/// The name of the prompt that needs a long context.
pub const RECALL: &str = "recall";
/// The limit of a reply that should be a sentence, and of one that should be a tool call or JSON.
const SHORT: u32 = 24;
const STRUCTURED: u32 = 64;
/// A model that reasons first gets this many tokens more where the end of its reply matters.
const REASONING: u32 = 512;
/// The lines of the ledger that is to be recalled, and the one that is asked for.
const LEDGER: (u32, u32) = (48, 7);

/// Each prompt's name and text, and what a right reply holds.
const PROMPTS: [(&str, &str, &str); 27] = [
    ("capital", "What is the capital of France? Answer in one sentence.", "Paris"),
    ("planet", "Which planet is the largest in the solar system? Answer in one sentence.", "Jupiter"),
    ("author", "Who wrote Romeo and Juliet? Answer in one sentence.", "Shakespeare"),
    ("water", "What is the chemical formula of water? Answer in one sentence.", ""),
    ("ocean", "Name the largest ocean on Earth.", "Pacific"),
    ("weekday", "Which day of the week comes after Monday?", "Tuesday"),
    ("sum", "What is 7 + 5? Reply with the result only.", "12"),
    ("product", "What is 6 times 7? Reply with the result only.", "42"),
    ("apples", "Ann has 10 apples and eats 3. How many are left? Answer briefly.", "7"),
    ("python", "Write a Python function that adds two numbers. Give only the code.", "def"),
    ("sql", "Write an SQL query that counts the rows of the table orders. Give only the query.", "select"),
    ("shell", "Which shell command lists the files in a folder? Answer briefly.", ""),
    ("rain", "Describe a rainy morning in one short sentence.", ""),
    ("bread", "Explain in one sentence why bread rises.", ""),
    ("thanks", "Write one sentence that thanks a neighbour for watering your plants.", ""),
    ("advice", "Give one short tip for sleeping well.", ""),
    ("polite", "Say this more politely: Give me the report now.", ""),
    ("summary", "Sum up in five words: The train was late, so we missed the concert and went home.", ""),
    ("german", "Was ist die Hauptstadt von Deutschland? Antworte in einem Satz.", "Berlin"),
    ("spanish", "¿De qué color es el cielo en un día despejado? Responde en una frase.", ""),
    ("russian", "Назови столицу России. Ответь одним предложением.", ""),
    ("chinese", "中国的首都是哪里？请用一句话回答。", ""),
    (RECALL, "What is the word for locker 7 in the list above?", "harbor"),
    ("second turn", "Now tell me only the first letter of that word.", ""),
    ("weather tool", "What is the weather in Oslo right now? Use the tool.", ""),
    ("order tool", "Look up order 4812 with the tool.", ""),
    ("schema", "Name a city in Italy and say whether it is the capital, as JSON.", ""),
];

/// What open prompts are about, so that a sampler has much to choose from.
const STORIES: [&str; 10] = [
    "a lighthouse",
    "a lost key",
    "two robots",
    "a storm",
    "an old map",
    "a baker",
    "a night train",
    "a fox",
    "a garden",
    "a letter",
];

/// One prompt, and how it is asked.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub name: String,
    pub messages: Vec<Message>,
    pub max_tokens: u32,
    /// More fields of its request.
    pub fields: Map<String, Value>,
    pub expect: Option<Expect>,
    /// Its replies may be stored and shown.
    pub is_public: bool,
}

impl Question {
    fn new(name: &str, text: String) -> Self {
        let messages = vec![Message::new("user", text)];
        Self {
            name: name.into(),
            messages,
            max_tokens: SHORT,
            fields: Map::new(),
            expect: None,
            is_public: true,
        }
    }

    /// Asks for JSON that fits the schema that it expects, unless it has a format already.
    pub(crate) fn with_format(mut self) -> Self {
        if let Some(Expect::Schema(schema)) = &self.expect {
            let format = json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema.0}});
            self.fields.entry("response_format").or_insert(format);
        }
        self
    }

    /// Whether it needs what only a chat API has.
    pub fn needs_chat(&self) -> bool {
        ["tools", "response_format"].iter().any(|key| self.fields.contains_key(*key))
    }

    /// Whether it can be asked through this API. Encoders have short contexts.
    pub fn suits(&self, api: Api) -> bool {
        let is_long = [RECALL, "second turn"].contains(&&*self.name);
        (api.has_tools() || !self.needs_chat()) && (api.generates() || !is_long)
    }

    /// Whether it is the user's, or asks for a tool call or JSON.
    pub(super) fn is_about_result(&self) -> bool {
        self.needs_chat() || builtin_text(&self.name).is_none()
    }

    /// The same for a model that reasons before it replies. Of most short replies only the start is compared.
    pub fn with_room_to_reason(&self) -> Self {
        let needs_end = self.is_about_result() || ["capital", "sum", RECALL].contains(&&*self.name);
        Self { max_tokens: self.max_tokens + if needs_end { REASONING } else { 0 }, ..self.clone() }
    }

    pub(super) fn digest(&self) -> String {
        text::digest(json!([self.messages, self.fields, format!("{:?}", self.expect)]).to_string())
    }
}

/// The last thing that the built-in prompt of this name asks.
pub fn builtin_text(name: &str) -> Option<&'static str> {
    PROMPTS.iter().find(|prompt| prompt.0 == name).map(|prompt| prompt.1)
}

pub fn builtin() -> Vec<Question> {
    let question = |(name, text, expected): (&str, &str, &str)| {
        let mut question = Question::new(name, text.into());
        question.expect = (!expected.is_empty()).then(|| Expect::Text(expected.into()));
        let recall = format!("{}\n{}", ledger(), builtin_text(RECALL).unwrap_or_default());
        match name {
            RECALL => question.messages[0].content = recall,
            "second turn" => {
                let earlier = [("user", recall), ("assistant", "The word is harbor.".into())];
                question.messages.splice(..0, earlier.map(|(role, content)| Message::new(role, content)));
            }
            "weather tool" => offer_tool(&mut question, "get_weather", "Gives the weather in a city", "city"),
            "order tool" => offer_tool(&mut question, "get_order", "Gives the state of an order", "number"),
            "schema" => {
                let properties = json!({"city": {"type": "string"}, "is_capital": {"type": "boolean"}});
                let schema = json!({"type": "object", "properties": properties, "required": ["city", "is_capital"], "additionalProperties": false});
                (question.expect, question.max_tokens) = (Some(Expect::Schema(Schema(schema))), STRUCTURED);
            }
            _ => {}
        }
        question.with_format()
    };
    PROMPTS.map(question).into()
}

/// A few of the built-in prompts for another model or adapter. It may be made for other work, so nothing is expected.
pub fn for_model(model: &str) -> impl Iterator<Item = Question> {
    PROMPTS[..4].iter().map(move |(name, text, _)| Question {
        fields: Map::from_iter([("model".into(), model.into())]),
        ..Question::new(&format!("{name} ({})", text::one_line(model, 128)), (*text).into())
    })
}

/// Open prompts, for the server's own sampling defaults. Only the choices of their tokens are kept.
pub fn sampled() -> Vec<Question> {
    let question = |(seed, topic): (u32, &str)| Question {
        max_tokens: 2 * SHORT,
        fields: Map::from_iter([("seed".into(), seed.into())]),
        ..Question::new(topic, format!("Tell a story about {topic}."))
    };
    (1..).zip(STORIES).map(question).collect()
}

/// A generous estimate of what asking these once takes, for a token budget.
pub fn tokens_at_most(questions: &[Question]) -> u64 {
    const TEMPLATE: usize = 64;
    let of = |question: &Question| {
        let bytes = json!([question.messages, question.fields]).to_string().len();
        (TEMPLATE + bytes / 2) as u64 + u64::from(question.with_room_to_reason().max_tokens)
    };
    questions.iter().map(of).sum()
}

fn offer_tool(question: &mut Question, name: &str, description: &str, argument: &str) {
    let parameters =
        json!({"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]});
    let function = json!({"name": name, "description": description, "parameters": parameters});
    question.fields.insert("tools".into(), json!([{"type": "function", "function": function}]));
    // Only `auto` goes through the parser that users depend on.
    question.fields.insert("tool_choice".into(), "auto".into());
    (question.expect, question.max_tokens) = (Some(Expect::Tool(name.into())), STRUCTURED);
}

/// About 550 tokens, which fit a context of 1,024.
fn ledger() -> String {
    const WORDS: [&str; 11] = [
        "maple", "copper", "window", "tiger", "violin", "meadow", "pepper", "candle", "rocket", "marble",
        "pencil",
    ];
    let line = |number: u32| {
        let word = if number == LEDGER.1 {
            "harbor"
        } else {
            WORDS[(number * number + number / 3) as usize % WORDS.len()]
        };
        format!("The word for locker {number} is {word}.\n")
    };
    (1..=LEDGER.0).map(line).collect()
}
