#!/usr/bin/env python3
"""Trains the tokenizers in adapters/ops/tests/tokenizers, and records the ids that they give.

It needs `pip install 'tokenizers<1'`, which shares no encoder with the crate that feedline uses.
"""

import json
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer, Trainer, UnigramTrainer, WordPieceTrainer

FOLDER = Path(__file__).resolve().parents[1] / "adapters/ops/tests/tokenizers"
SPECIAL = ["<unk>", "<s>", "</s>", AddedToken("<mask>", lstrip=True, rstrip=True)]
CORPUS = [
    "The loader reads the text, and the trainer reads the rows that the loader makes.",
    "It's the same order on 1 rank or on 1024 ranks, and it doesn't change at a resume.",
    "def rows(text):\n    return [row for row in text.split()]\n\n\n",
    "Größe, naïve café, привет мир, 你好世界.",
]
TEXTS = [
    *CORPUS,
    "",
    " ",
    "a",
    "  the   rows \t\r\n\n the\u00a0end  ",
    "THE LOADER'S 1234567 rows!!!",
    "cafe\u0301 ﬁle Ｔｈｅ ① İ 🙂👩‍👩‍👧 \x00\ufeff\u200b",
    "<s>the text</s> the <mask> rows<unk></s",
    "r" * 150,
]


def trained(
    model: models.Model,
    trainer: Trainer,
    normalizer: normalizers.Normalizer | None,
    pre_tokenizer: pre_tokenizers.PreTokenizer | None,
) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return tokenizer


def tokenizers() -> dict[str, Tokenizer]:
    common = {"special_tokens": SPECIAL, "show_progress": False}
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    return {
        "bpe": trained(
            models.BPE(),
            BpeTrainer(vocab_size=320, initial_alphabet=alphabet, **common),
            None,
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ),
        "wordpiece": trained(
            models.WordPiece(unk_token="<unk>"),
            WordPieceTrainer(vocab_size=140, **common),
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
        ),
        "unigram": trained(
            models.Unigram(),
            UnigramTrainer(vocab_size=100, unk_token="<unk>", **common),
            normalizers.NFKC(),
            pre_tokenizers.Metaspace(),
        ),
        # As Llama 2's, it adds a space and does not split words. Its merges also span words.
        "unsplit": trained(
            models.BPE(unk_token="<unk>", fuse_unk=True),
            BpeTrainer(vocab_size=120, **common),
            normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
            None,
        ),
    }


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    ids = {}
    for name, tokenizer in tokenizers().items():
        ids[name] = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
        if name == "unsplit":
            # The file asks for three things that feedline must not do.
            tokenizer.enable_truncation(8)
            tokenizer.enable_padding(length=16)
            tokenizer.model.dropout = 0.5
        tokenizer.save(str(FOLDER / f"{name}.json"), pretty=False)
    (FOLDER / "expected.json").write_text(json.dumps({"texts": TEXTS, "ids": ids}) + "\n")


if __name__ == "__main__":
    main()
