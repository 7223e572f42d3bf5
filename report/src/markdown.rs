//! Outside text in GitHub's Markdown.

/// Invisible, but it ends a mention, a reference, an emoji's name or a bare address.
const BREAK: char = '\u{200b}';

/// Text that reads as itself in a sentence, a list item or a table cell: it makes no markup, HTML,
/// link or mention, and stays on one line.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.trim().chars().peekable();
    while let Some(c) = chars.next() {
        let next = chars.peek().copied().unwrap_or(' ');
        let after = |word: &str| {
            shown
                .get(shown.len().saturating_sub(word.len())..)
                .is_some_and(|end| end.eq_ignore_ascii_case(word))
        };
        let opens_a_list = match c {
            '-' | '+' | '=' => shown.is_empty(),
            '.' | ')' => next == ' ' && shown.bytes().all(|byte| byte.is_ascii_digit()),
            _ => false,
        };
        // GitHub finds these after it has undone backslashes, so only a character between helps.
        let links = match c {
            '@' | '#' => true,
            ':' => next != ' ',
            '.' => after("www"),
            '-' => after("gh"),
            _ => false,
        };
        match c {
            '&' => shown.push_str("&amp;"),
            '<' => shown.push_str("&lt;"),
            '>' => shown.push_str("&gt;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => shown.extend(['\\', c]),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.push(' '),
            _ if c.is_control() => shown.push(' '),
            _ if opens_a_list => shown.extend(['\\', c]),
            '.' | '-' if links => shown.extend([BREAK, c]),
            _ if links => shown.extend([c, BREAK]),
            _ => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_links_and_mentions_are_defused() {
        for (text, shown) in [
            ("uneven-size: p95 is 1.02 s (+40%)", "uneven-size: p95 is 1.02 s (+40%)"),
            ("a|b\n\n# c", "a\\|b  #^ c"),
            ("a\\|b", "a\\\\\\|b"),
            ("</details><img src=x>&#64;", "&lt;/details&gt;&lt;img src=x&gt;&amp;#^64;"),
            ("@team #12 GH-12 :tada:", "@^team #^12 GH^-12 :^tada:"),
            ("![a](https://x.test) WWW.x.test", "!\\[a\\](https:^//x.test) WWW^.x.test"),
            ("`*_~$", "\\`\\*\\_\\~\\$"),
            ("- a", "\\- a"),
            ("12. é.\u{202e}b", "12\\. é. b"),
        ] {
            assert_eq!(inert(text).replace(BREAK, "^"), shown);
        }
    }
}
