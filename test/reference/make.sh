#!/usr/bin/env bash
# Makes the reference values in data/ again. PYTHON must have the packages of requirements.txt.
set -euo pipefail
cd "$(dirname "$0")/../.."
"${PYTHON:-python3}" test/reference/make_ops.py
"${PYTHON:-python3}" test/reference/make_models.py
"${PYTHON:-python3}" test/reference/make_grpo.py test/reference/data/qwen3 test/reference/data/grpo
"${PYTHON:-python3}" test/reference/make_parquet.py
