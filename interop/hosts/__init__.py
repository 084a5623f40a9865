"""Operations on three hosts. Run them with python -m bench.cluster python -m pytest interop/hosts."""
