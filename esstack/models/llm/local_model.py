"""`local:HUB_ID`: a Hugging Face chat or seq2seq model, or a folder that holds one, run in this process."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers

from esstack.core import Usage
from esstack.core.errors import LOAD_FAILURES, ModelError, cannot_load
from esstack.core.settings.sections import LlmSettings
from esstack.models.llm.constrained import PermutationGrammar
from esstack.models.llm.contracts import CUT_OFF, TIME_OUT, Choice, LlmBackend, Permutation, Prompt, Reply
from esstack.models.llm.option_scores import distinct_prefixes, option_probabilities
from esstack.models.llm.product_text import as_data
from esstack.models.loading import pick_device

WRITERS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
WEIGHTS = (".safetensors", ".bin")
AFTER_REASONING = "\n\nYour reasoning: "
FINAL_ANSWER = "\nNow give the final answer alone."


class LocalModel(LlmBackend):
    batch_size = 10

    def __init__(self, model: str, settings: LlmSettings) -> None:
        device = pick_device(settings.device)
        if settings.threads:
            torch.set_num_threads(settings.threads)
        self._tokenizer, self._model = _load(model, device)
        self._timeout = settings.llm_timeout
        self._lock = threading.Lock()
        config = self._model.config
        self._is_seq2seq: bool = config.is_encoder_decoder
        positions = getattr(config.get_text_config(), "max_position_embeddings", None)
        self._context: int = min(settings.llm_context, positions or self._tokenizer.model_max_length)
        self.identity = {
            "version": _version(model),
            "device": self._model.device.type,
            "dtype": str(self._model.dtype),
        }

    def fits(self, prompt: Prompt) -> bool:
        reply = 0 if self._is_seq2seq else prompt.answer_tokens  # A decoder has a context of its own.
        with self._lock:
            if isinstance(prompt.form, Choice) and prompt.form.reasoning_tokens:
                reply += prompt.form.reasoning_tokens + len(self._encode(AFTER_REASONING + FINAL_ANSWER))
            return len(self._read(prompt)) + reply <= self._context

    def complete(self, prompt: Prompt) -> Reply:
        return self.complete_all([prompt])[0]

    def complete_all(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """Choices are scored together; all else is written one by one."""
        choices = [(prompt, prompt.form) for prompt in prompts if isinstance(prompt.form, Choice)]
        try:
            with self._lock, torch.inference_mode():
                chosen = iter(self._choose(choices) if choices else ())
                return [next(chosen) if isinstance(p.form, Choice) else self._write(p) for p in prompts]
        except torch.OutOfMemoryError as error:
            raise ModelError(
                "The LLM ran out of memory. Lower llm_context, or use a smaller model."
            ) from error

    def _choose(self, choices: Sequence[tuple[Prompt, Choice]]) -> list[Reply]:
        """Nothing is decoded but the reasoning, which may stop anywhere, so no answer can be malformed."""
        thoughts, reads, starts = [], [], []
        end = self._model.generation_config.eos_token_id[0]
        for prompt, choice in choices:
            thought = Reply()
            if choice.reasoning_tokens:
                thought = self._write(Prompt(prompt.system, prompt.user, choice.reasoning_tokens))
                trace = as_data(thought.text, choice.reasoning_tokens)
                prompt = replace(prompt, user=f"{prompt.user}{AFTER_REASONING}{trace}{FINAL_ANSWER}")
            thoughts.append(thought)
            reads.append(tuple(self._read(prompt)))
            starts.append(distinct_prefixes([(*self._encode(option), end) for option in choice.options]))
        replies = []
        scored = option_probabilities(self._model, reads, starts)
        for (_, choice), thought, read, shares in zip(choices, thoughts, reads, scored, strict=True):
            by_option = dict(zip(choice.options, shares, strict=True))
            best, usage = max(by_option, key=by_option.__getitem__), thought.usage + Usage(len(read), 1)
            replies.append(Reply(best, usage, probabilities=by_option, trace=thought.text.strip()))
        return replies

    def _write(self, prompt: Prompt) -> Reply:
        read = self._read(prompt)
        start = 1 if self._is_seq2seq else len(read)
        end_tokens = self._model.generation_config.eos_token_id
        limit, allowed = prompt.answer_tokens, None
        if isinstance(prompt.form, Permutation):
            grammar = PermutationGrammar(prompt.form, self._encode, end_tokens[0])
            limit, allowed = grammar.most_tokens, lambda _, ids: grammar.allowed(ids[start:].tolist())
        ids = torch.tensor([read], device=self._model.device)
        output = self._model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=limit,
            max_time=self._timeout,
            prefix_allowed_tokens_fn=allowed,
        )
        written = output[0, start:].tolist()
        text = self._tokenizer.decode(written, skip_special_tokens=True)
        failure = None if written[-1] in end_tokens else CUT_OFF if len(written) >= limit else TIME_OUT
        return Reply(text, Usage(len(read), len(written)), failure)

    def _read(self, prompt: Prompt) -> list[int]:
        text = f"{prompt.system}\n\n{prompt.user}"  # One turn, since some templates have no system role.
        if not self._tokenizer.chat_template:
            return list(self._tokenizer.encode(f"{text}\n", verbose=False))
        return self._encode(
            self._tokenizer.apply_chat_template(
                [{"role": "user", "content": text}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        )

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def _load(name: str, device: str) -> tuple[Any, Any]:
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.architectures and not config.architectures[0].endswith(WRITERS):
            raise ModelError(
                f"'{name}' is a {config.architectures[0]}, which writes no text. Name a chat model."
            )
        seq2seq = config.is_encoder_decoder
        loader = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        dtype = torch.float32 if device == "cpu" else "auto"  # Most CPUs only emulate half precision.
        model = loader.from_pretrained(name, dtype=dtype, trust_remote_code=False).to(device).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except LOAD_FAILURES as error:
        raise cannot_load(f"the LLM '{name}' on {device}", error) from error
    # Plain greedy decoding: a model's own sampling and penalties on repeats would distort an order.
    own = model.generation_config
    ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [tokenizer.eos_token_id]
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=ends, pad_token_id=ends[0], decoder_start_token_id=own.decoder_start_token_id
    )
    return tokenizer, model


def _version(name: str) -> list[tuple[str, int]]:
    """Changes when the model is trained again or updated. A hub model's folder is named by its commit."""
    folder = Path(transformers.utils.cached_file(name, "config.json")).absolute().parent
    return sorted((str(file), file.stat().st_mtime_ns) for file in folder.iterdir() if file.suffix in WEIGHTS)
