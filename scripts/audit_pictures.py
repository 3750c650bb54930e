"""Makes docs/images/audit-{sound,faulty}.png: the audit's report on two small runs.

    cargo build --release && python scripts/audit_pictures.py

Both runs deal samples to ranks as PyTorch's DistributedSampler does, and the faulty one is
resumed in its second epoch without set_epoch. Chromium must be on the path.
"""

import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SAMPLES, RANKS, BATCH, EPOCHS = 720, 4, 4, 3


def write_log(path: Path, is_sound: bool) -> None:
    steps = SAMPLES // RANKS // BATCH
    with path.open("w") as log:
        for epoch in range(EPOCHS):
            for rank in range(RANKS):
                for step in range(steps):
                    seed = 0 if not is_sound and epoch == 1 and step >= 18 else epoch
                    order = random.Random(seed).sample(range(SAMPLES), SAMPLES)
                    keys = order[rank::RANKS][step * BATCH :][:BATCH]
                    line = {
                        "rank": rank,
                        "epoch": epoch,
                        "step": epoch * steps + step,
                        "keys": keys,
                    }
                    print(json.dumps(line), file=log)


def main() -> None:
    for name, is_sound, height in (("sound", True, 720), ("faulty", False, 765)):
        with tempfile.TemporaryDirectory() as scratch:
            log, page = Path(scratch, "run.jsonl"), Path(scratch, "report.html")
            write_log(log, is_sound)
            audit = [ROOT / "target/release/feedline", "audit", log, "--report", page]
            subprocess.run([*map(str, audit), f"--samples={SAMPLES}"], check=False)
            browser = ["chromium", "--headless", "--hide-scrollbars"]
            if os.geteuid() == 0:
                browser.append("--no-sandbox")
            picture = f"--screenshot={ROOT}/docs/images/audit-{name}.png"
            window = [f"--window-size=920,{height}", f"--user-data-dir={scratch}/profile"]
            quiet = "--disable-background-networking"
            subprocess.run([*browser, quiet, *window, picture, page.as_uri()], check=True)


if __name__ == "__main__":
    main()
