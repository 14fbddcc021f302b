from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from esstack.cli import options
from esstack.core.frames import printable

if TYPE_CHECKING:
    from esstack.ranking.asking.inquiry import Inquiry

OF_SCORING = ("judgments", "queries", "columns", "answers", "relevant_from", "sample", "seed")


@options.command()
@click.argument("question", required=False)
@options.index_option
@options.setting(
    "--llm", "The model: ollama:MODEL, anthropic:MODEL, openai:MODEL or local:HUB_ID.", metavar="SPEC"
)
@click.option("--steps", default=3, show_default=True, help="The most searches for one question.")
@click.option("--read", default=5, show_default=True, help="New hits that the model reads after each search.")
@options.locale_option
@options.filter_option
@click.option("--score", is_flag=True, help="Ask every judged query, and score that beside a single search.")
@click.option("--answers", type=options.existing_file, help="Score on this table of question and answer.")
@options.judgment_options
@click.option("--relevant-from", type=float, metavar="GRADE", help="Lowest grade that is a right citation.")
@options.sample_options
@options.external_options
@options.common_options
def ask(as_json: bool, question: str | None, score: bool, locale: str, **arguments: Any) -> None:
    """Answer a question by searching, reading and searching again.

    Cites only documents that it retrieved.

    \b
    esstack ask "Which toner goes with the Printwick drum unit?" --index demo --llm ollama:qwen3:4b
    esstack ask --score --index scifact --sample 50 --llm ollama:qwen3:4b
    esstack ask --answers questions.csv --index demo --llm ollama:qwen3:4b
    """
    if question is None:
        if not (score or arguments["answers"] or arguments["judgments"]):
            raise click.UsageError("Give a QUESTION, or --score.")
        if locale:
            raise click.UsageError("When scoring, each question takes its locale from its file.")
        from esstack.evaluation.asking.formatting import scores_text

        scores = options.open_stack().score_asking(**arguments)
        options.show(as_json, scores, scores_text(scores))
    elif score or options.on_command_line(OF_SCORING):
        raise click.UsageError("Scoring takes its questions from judgments or --answers; leave out QUESTION.")
    else:
        inquiry = options.open_stack().ask(question, locale=locale, **options.without(arguments, OF_SCORING))
        options.show(as_json, inquiry.to_json(), _text(inquiry))


def _text(inquiry: Inquiry) -> str:
    why_not = "the model's reply failed" if inquiry.citations else "no document that was read helps"
    usage = inquiry.usage
    cost = f", cost {usage.cost:.4g}" if usage.cost else ""
    blocks = [
        [inquiry.answer or f"No answer: {why_not}."],
        [f"[{document.id}] {document.label}" for document in inquiry.citations],
        [
            *(
                f"Search {number}: {search.query} ({len(search.kept)} of {len(search.read)} kept)"
                for number, search in enumerate(inquiry.searches, 1)
            ),
            f"Stopped: {inquiry.stopped}. {inquiry.calls} LLM calls, "
            f"{usage.input_tokens + usage.output_tokens:,} tokens{cost}.",
            *(f"Fallbacks: {count} x {reason}." for reason, count in Counter(inquiry.fallbacks).items()),
        ],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)
