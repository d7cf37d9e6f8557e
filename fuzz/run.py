"""Fuzzes each parser, starting from the files that the tests write."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

FUZZER = seeds.ROOT / "build/sanitized/fuzz/fuzzer"
FINDINGS = seeds.ROOT / "build/findings"
CORPUS = Path(os.environ["WEIGHTCAST_CACHE"]) / "corpus"
# An input this small has no business with more memory or time than this.
LIMITS = [f"-max_len={seeds.LARGEST}", "-malloc_limit_mb=256", "-rss_limit_mb=3072", "-timeout=20"]
# Recording where each allocation came from is slow, and repeating a finding shows it.
QUICK = {"ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=32"}


def all_parsers() -> list[str]:
    usage = subprocess.run([FUZZER], capture_output=True, text=True, check=False).stdout
    return re.findall(r"--parser=(\w+)", usage)


def fuzz(parser: str, seconds: int) -> bool:
    log = FINDINGS / f"{parser}.log"
    command = [str(FUZZER), f"--parser={parser}", str(CORPUS / parser), *LIMITS]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={FINDINGS / parser}-"]
    with log.open("w") as output, tempfile.TemporaryDirectory() as folder:
        status = subprocess.run(
            command, stderr=output, cwd=folder, env=os.environ | QUICK, check=False
        ).returncode
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", log.read_text(errors="replace"))
    if status != 0 or done is None:
        print(f"{parser}: FAILED; see {log}", flush=True)
        return False
    print(f"{parser}: {int(done[1]):,} inputs reached {int(done[2]):,} edges", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", default=all_parsers())
    parser.add_argument("--seconds", type=int, default=300, help="for each parser")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seed", action="store_true", help="collect the tests' files again")
    options = parser.parse_args()
    if options.seed or not CORPUS.exists():
        with tempfile.TemporaryDirectory() as scratch:
            seeds.collect(CORPUS, Path(scratch))
    FINDINGS.mkdir(exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda name: fuzz(name, options.seconds), options.parsers))
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
