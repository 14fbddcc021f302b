"""Runs a sentence-transformers trainer: quietly, on the chosen device, and from its last checkpoint."""

import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError, ModelError, UsageError, import_extra
from esstack.core.progress import log, progress
from esstack.core.settings.sections import MachineSettings
from esstack.models.info import Kind
from esstack.models.loading import pick_device
from esstack.models.token_budget import default_prompt
from esstack.models.torch_backend import TorchBackend

MOST_STEPS = 20_000
WARM_UP_SHARE = 0.1
CHECKPOINT_SECONDS = 60
CHECKPOINTS = "checkpoints"

Row = Mapping[str, Any]
"""One example: its texts in the order that the loss takes them, and any `label`."""


@dataclass(frozen=True)
class Schedule:
    batch: int
    learning_rate: float
    steps: int | None = None
    """None is one pass over the examples, up to `MOST_STEPS`."""
    distinct_texts: bool = False
    """For a loss that takes the rest of the batch as negatives."""


def check_trainable(settings: MachineSettings) -> None:
    """Fails before the examples are gathered, rather than after."""
    import_extra("datasets", "train")
    import_extra("accelerate", "train")
    if settings.device.partition(":")[2] not in ("", "0"):
        raise UsageError("Training takes the first GPU that it sees. Choose one with CUDA_VISIBLE_DEVICES.")


def trainable(name: str, kind: Kind, settings: MachineSettings) -> Any:
    """The word vectors stay as they are: few examples touch few of them, and they are most of a small model."""
    model = TorchBackend(name, kind, pick_device(settings.device)).model.float()
    if model.transformers_model is None:
        raise ModelError(f"'{name}' is no transformer, and only those can be trained.")
    model.transformers_model.get_input_embeddings().requires_grad_(False)
    return model


def run_trainer(
    model: Any,
    loss: Any,
    rows: Sequence[Row],
    schedule: Schedule,
    folder: Path,
    settings: MachineSettings,
    seed: int,
) -> None:
    import torch
    import transformers

    if not rows:
        raise DataError("There is nothing to learn from: no query has both a better and a worse product.")
    if settings.threads:
        torch.set_num_threads(settings.threads)
    steps = schedule.steps or min(math.ceil(len(rows) / schedule.batch), MOST_STEPS)
    trainer_type = _trainer_type(model)
    arguments = trainer_type.training_args_class(
        output_dir=str(folder / CHECKPOINTS),
        max_steps=steps,
        per_device_train_batch_size=schedule.batch,
        learning_rate=schedule.learning_rate,
        warmup_steps=int(steps * WARM_UP_SHARE),
        batch_sampler="no_duplicates" if schedule.distinct_texts else "batch_sampler",
        prompts=_prompts(model),
        seed=seed % 2**32,
        use_cpu=model.device.type == "cpu",
        dataloader_pin_memory=False,
        save_strategy="no",  # The callback saves by the clock.
        save_total_limit=2,
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    # The losses call the model's methods, which DataParallel hides.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    dataset = import_extra("datasets", "train").Dataset.from_list(list(rows))
    trainer = trainer_type(model=model, args=arguments, train_dataset=dataset, loss=loss)
    trainer.remove_callback(transformers.PrinterCallback)
    checkpoint = _last_checkpoint(folder)
    if checkpoint:
        log.info("Going on from %s.", checkpoint.name)
    with progress(f"Training on {len(rows):,} examples ({model.device.type})", steps) as advance:
        trainer.add_callback(_callback(advance))
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if not all(weights.isfinite().all() for weights in model.parameters()):
        raise ModelError("The training diverged. Lower --learning-rate.")


def save(model: Any, folder: Path) -> None:
    """Checkpoints hold pickled state, so none stays in a finished model."""
    model.save_pretrained(str(folder), create_model_card=False, safe_serialization=True)
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
    for weights in folder.rglob("*.safetensors"):  # Written for the owner alone, whatever the umask.
        shutil.copymode(folder / "modules.json", weights)


def _prompts(model: Any) -> str | dict[str, str]:
    """Those that the model is served with, which a trainer leaves out unless told. An encoder's are by column."""
    if model.model_type == "CrossEncoder":
        return default_prompt(model)
    query, document = model.prompts["query"], model.prompts["document"]
    return {"query": query, "positive": document, "negative": document}


def _trainer_type(model: Any) -> Any:
    import sentence_transformers as st

    base = st.CrossEncoderTrainer if isinstance(model, st.CrossEncoder) else st.SentenceTransformerTrainer
    # Its card would quote the user's queries, and ask the hub about them.
    return type("Trainer", (base,), {"add_model_card_callback": lambda *_: None})


def _last_checkpoint(folder: Path) -> Path | None:
    """The state is written last, so a checkpoint without it was cut short."""
    whole = [state.parent for state in folder.glob(f"{CHECKPOINTS}/checkpoint-*/trainer_state.json")]
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


def _callback(advance: Callable[[int], None]) -> Any:
    import transformers

    class Watcher(transformers.TrainerCallback):  # type: ignore[misc]
        saved_at = time.monotonic()

        def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            advance(state.global_step)

        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            advance(1)
            if time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
                self.saved_at, control.should_save = time.monotonic(), True

    return Watcher()
