//! The rules for answers, and for the load's own replies.

use infercanary_judge::{Decision, Kind};
use infercanary_model::{
    Figure, Kind as RunKind, ShapeSummary, Summary,
    answers::{self, Answer, Answers, Choices, Fault, Token},
};
use infercanary_report::verdict as render;

use crate::lab::Lab;

/// A first token that has this probability, and one rival.
fn token(share: f64) -> Token {
    Token::new(b"a", [(&b"a"[..], share.ln()), (b"b", (0.99 - share).ln())])
}

fn sound() -> Answers {
    let reply = |question: &answers::Question, loaded| Answer {
        vector: None,
        prompt: question.name.clone(),
        digest: question.name.clone(),
        loaded,
        fault: None,
        output_tokens: 8,
        text: Some("Fine.".into()),
        tokens: vec![token(0.7)],
    };
    let replies = [false, true]
        .map(|loaded| Vec::from_iter(answers::builtin().iter().map(|question| reply(question, loaded))));
    let choices = |others| Choices { tokens: 480, others, expected: 200 };
    Answers {
        replies: replies.concat(),
        context: Some(4096),
        longest_prompt: 640,
        models: vec!["m".into(), "sql".into()],
        greedy: choices(0),
        sampled: choices(120),
    }
}

fn add(runs: &mut Vec<Summary>, change: impl Fn(&mut Answers)) {
    let (mut check, last) = (sound(), runs.last().unwrap());
    change(&mut check);
    let (identity, ended) = (last.identity.clone(), last.ended + 1.0);
    runs.push(Summary {
        kind: RunKind::Answers,
        pattern: answers::PATTERN.into(),
        valid: true,
        identity,
        ended,
        answers: Some(check.into()),
        ..Summary::default()
    });
}

fn lab(baseline: impl Fn(&mut Answers), candidate: impl Fn(&mut Answers)) -> Lab {
    let mut lab = Lab::new("");
    add(&mut lab.baseline, baseline);
    add(&mut lab.candidate, candidate);
    lab
}

/// Gives these prompts a fault each time that they are asked.
fn faults(fault: Fault, prompts: &'static [&str]) -> impl Fn(&mut Answers) {
    move |check| {
        check
            .replies
            .iter_mut()
            .filter(|answer| prompts.contains(&&*answer.prompt))
            .for_each(|answer| answer.fault = Some(fault))
    }
}

fn shifted(share: f64, only_loaded: bool) -> impl Fn(&mut Answers) {
    move |check| {
        check
            .replies
            .iter_mut()
            .filter(|answer| answer.loaded || !only_loaded)
            .for_each(|answer| answer.tokens = vec![token(share)])
    }
}

#[track_caller]
fn blocked(lab: &Lab, kind: Kind) -> String {
    let verdict = lab.expect(Decision::Regression);
    assert_eq!(verdict.findings[0].kind(), kind);
    render::headline(&verdict)
}

#[test]
fn rewording_may_break_two_answers_but_one_plain_fault_blocks() {
    let three = || faults(Fault::Unexpected, &["capital", "sum", "ocean"]);
    lab(|_| {}, faults(Fault::Unexpected, &["capital", "sum"])).expect(Decision::Pass);
    blocked(&lab(|_| {}, three()), Kind::BrokenAnswers);
    lab(three(), three()).expect(Decision::Pass);
    lab(faults(Fault::Unexpected, &["planet"]), three()).expect(Decision::Pass);
    assert!(
        blocked(&lab(three(), faults(Fault::Empty, &["sum"])), Kind::BrokenAnswers)
            .contains("\"sum\" is empty")
    );
    lab(|_| {}, |check| check.replies[3].fault = Some(Fault::Failed)).expect(Decision::Pass);
    let under_load = |fault, count| {
        move |check: &mut Answers| {
            check.replies.iter_mut().rev().take(count).for_each(|answer| answer.fault = Some(fault))
        }
    };
    blocked(&lab(|_| {}, under_load(Fault::Failed, 27)), Kind::BrokenAnswers);
    blocked(&lab(|_| {}, under_load(Fault::NoCall, 2)), Kind::BrokenAnswers);
    lab(|_| {}, under_load(Fault::RateLimited, 27)).expect(Decision::Pass);
    lab(|_| {}, under_load(Fault::RateLimited, 54)).expect_barred(Kind::MissingRuns);
}

#[test]
fn replies_that_run_on_or_stop_early_are_broken() {
    let of_length = |tokens, fault| {
        move |check: &mut Answers| {
            check.replies.iter_mut().for_each(|answer| (answer.output_tokens, answer.fault) = (tokens, fault))
        }
    };
    assert!(
        blocked(&lab(|_| {}, of_length(24, Some(Fault::Unfinished))), Kind::BrokenAnswers)
            .contains("does not end")
    );
    assert!(blocked(&lab(|_| {}, of_length(2, None)), Kind::BrokenAnswers).contains("is cut short"));
    lab(of_length(20, None), of_length(24, Some(Fault::Unfinished))).expect(Decision::Pass);
}

#[test]
fn drift_is_held_against_its_limit_and_the_baselines_own() {
    lab(|_| {}, shifted(0.65, false)).expect(Decision::Pass);
    blocked(&lab(|_| {}, shifted(0.55, true)), Kind::Drift);
    lab(shifted(0.6, true), shifted(0.55, false)).expect(Decision::Pass);
    lab(|_| {}, shifted(0.55, false)).with("answers: {drift: 0.1}").expect(Decision::Pass);
    let long_prompts = |check: &mut Answers| {
        check
            .replies
            .iter_mut()
            .filter(|answer| answer.prompt == "recall")
            .for_each(|answer| answer.tokens = vec![token(0.05)])
    };
    assert!(blocked(&lab(|_| {}, long_prompts), Kind::Drift).contains("\"recall\""));
}

#[test]
fn other_choices_block_beyond_chance() {
    lab(|_| {}, |check| check.sampled.others = 145).expect(Decision::Pass);
    assert!(
        blocked(&lab(|_| {}, |check| check.sampled.others = 200), Kind::Drift).contains("default sampling")
    );
    assert!(
        blocked(&lab(|_| {}, |check| check.greedy.others = 30), Kind::Drift).contains("temperature of 0")
    );
}

#[test]
fn each_lost_ability_blocks_unless_it_is_ignored() {
    type Loss = fn(&mut Answers);
    let losses: [(Loss, _, _); 4] = [
        (|check| check.context = Some(1024), "from 4096 to 1024", "context"),
        (|check| check.longest_prompt = 256, "reads 256 tokens", "context"),
        (|check| check.models.truncate(1), "sql is no longer listed", "models"),
        (|check| check.greedy = Choices::default(), "log probabilities", "logprobs"),
    ];
    for (loss, words, check) in losses {
        assert!(blocked(&lab(|_| {}, loss), Kind::LostAbility).contains(words));
        lab(|_| {}, loss).with(&format!("answers: {{ignore: [{check}]}}")).expect(Decision::Pass);
        lab(loss, |_| {}).expect(Decision::Pass);
    }
}

#[test]
fn a_slow_first_reply_blocks_only_if_every_start_has_it() {
    let with = |seconds: &[f64]| {
        let mut lab = lab(|_| {}, |_| {});
        lab.baseline[0].figures.set(Figure::FirstReply, Some(0.1));
        lab.candidate
            .iter_mut()
            .zip(seconds)
            .for_each(|(run, took)| run.figures.set(Figure::FirstReply, Some(*took)));
        lab
    };
    assert!(blocked(&with(&[5.0; 3]), Kind::LostAbility).contains("first reply"));
    assert!(render::notes(&with(&[5.0]).expect(Decision::Pass)).concat().contains("first reply"));
    with(&[5.0, 0.2, 0.2]).expect(Decision::Pass);
}

#[test]
fn asking_again_undoes_nothing_and_missing_answers_are_no_pass() {
    let mut again = lab(|_| {}, faults(Fault::Empty, &["sum"]));
    add(&mut again.candidate, |_| {});
    blocked(&again, Kind::BrokenAnswers);
    again.candidate.truncate(3);
    again.expect_barred(Kind::MissingRuns);
    again.with("answers: false").expect(Decision::Pass);
}

#[test]
fn the_comment_shows_both_replies_as_text() {
    let hostile = |check: &mut Answers| {
        faults(Fault::Leaked, &["sum"])(check);
        check.replies.iter_mut().for_each(|answer| answer.text = Some("<|im_end|>\n@team <img>".into()));
    };
    let comment = render::markdown(&lab(|_| {}, hostile).judge());
    let open = comment.split("<details>").next().unwrap();
    assert!(
        open.contains("| Fine. | &lt;\\|im\\_end\\|&gt; @\u{200b}team &lt;img&gt; |")
            && open.contains("What is 7 + 5?"),
        "{open}"
    );
}

#[test]
fn one_flawed_reply_in_twenty_under_load_blocks_unless_the_baseline_has_them_too() {
    type Flaw = fn(&mut ShapeSummary);
    let flaws: [(Flaw, _); 3] = [
        (|shape| shape.short_replies = 15, "replies cut short"),
        (|shape| shape.empty_replies = Some(15), "empty or stuck replies"),
        (
            |shape| shape.tool_replies = shape.tool_replies.map(|calls| calls - 15),
            "replies without a tool call",
        ),
    ];
    let each = |runs: &mut [Summary], change: Flaw| {
        runs.iter_mut().flat_map(|run| run.shapes.values_mut()).for_each(change)
    };
    for (flaw, name) in flaws {
        let mut lab = Lab::new("");
        for runs in [&mut lab.baseline, &mut lab.candidate] {
            each(runs, |shape| shape.tool_replies = Some(shape.output_tokens / 32));
        }
        each(&mut lab.candidate, flaw);
        assert_eq!(render::title(&lab.expect_worse()), name);
        each(&mut lab.baseline, flaw);
        lab.expect(Decision::Pass);
    }
}
