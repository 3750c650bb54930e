#!/usr/bin/env python3
"""Writes data/text: two generated corpora, and a tokenizer that is trained on them.

It needs `pip install pyarrow 'tokenizers<1'`, since tokenizers 1.0 cannot train.
"""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

FOLDER = Path(__file__).resolve().parents[1] / "data/text"
FILES, STORIES_IN_FILE, SUMS, VOCABULARY = 4, 150, 500, 512

HEROES = {"Ada": "She", "Ben": "He", "Cora": "She", "Dan": "He", "Eve": "She", "Finn": "He"}
ANIMALS = ["cat", "dog", "fox", "frog", "goat", "horse", "mouse", "rabbit"]
LOOKS = ["small", "brown", "clever", "hungry", "quiet", "young"]
PLACES = ["forest", "garden", "market", "river", "village", "hill"]
THINGS = ["ball", "book", "coin", "hat", "key", "stone"]
EVENTS = [
    "{hero} walked to the {place} with the {animal}.",
    "{they} found a {thing} near the {place}.",
    "The {animal} ran after the {thing}.",
    "{hero} gave the {thing} to the {animal}.",
    "The {look} {animal} hid behind a tree.",
    '"Where is my {thing}?" asked {hero}.',
    "{they} looked for the {animal} all day.",
    "It began to rain, so they left the {place}.",
]
ENDINGS = ["Then {hero} and the {animal} went home.", "At night the {look} {animal} fell asleep."]


def story(rng: random.Random) -> str:
    """Its hero and animal stay the same throughout, so a model gains from its context."""
    hero = rng.choice(list(HEROES))
    cast = {
        "hero": hero,
        "they": HEROES[hero],
        "animal": rng.choice(ANIMALS),
        "look": rng.choice(LOOKS),
        "place": rng.choice(PLACES),
        "thing": rng.choice(THINGS),
    }
    events = rng.choices(EVENTS, k=rng.randint(0, 12))
    lines = ["Once upon a time, {hero} had a {look} {animal}.", *events, rng.choice(ENDINGS)]
    return " ".join(lines).format(**cast)


def sums(rng: random.Random) -> str:
    def sentence() -> str:
        a, b = rng.randint(0, 9), rng.randint(0, 9)
        return rng.choice(
            [
                f"{a} plus {b} is {a + b}.",
                f"{a + b} minus {b} is {a}.",
                f"{a} times {b} is {a * b}.",
            ]
        )

    return " ".join(sentence() for _ in range(rng.randint(1, 4)))


def train(texts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def main() -> None:
    rng = random.Random(0)
    (FOLDER / "stories").mkdir(parents=True, exist_ok=True)
    stories = []
    for number in range(FILES):
        texts = [story(rng) for _ in range(STORIES_IN_FILE)]
        path = FOLDER / f"stories/part-{number}.parquet"
        pq.write_table(pa.table({"text": texts}), path, compression="zstd", row_group_size=50)
        stories += texts
    lines = [sums(rng) for _ in range(SUMS)]
    (FOLDER / "sums.jsonl").write_text("".join(json.dumps({"text": it}) + "\n" for it in lines))
    tokenizer = train(stories + lines)
    tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)
    for name, texts in [("stories", stories), ("sums", lines)]:
        count = sum(len(tokenizer.encode(text).ids) for text in texts)
        print(f"{name}: {len(texts)} documents, {count} tokens of {tokenizer.get_vocab_size()} ids")


if __name__ == "__main__":
    main()
