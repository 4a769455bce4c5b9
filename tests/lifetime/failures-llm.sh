#!/bin/sh
# Fails each allocation and each plugin call of devplug-llm in turn, on a Llama of one layer.
set -u
# shellcheck source=tests/lifetime/sweep.sh
. "${top_srcdir:?}/tests/lifetime/sweep.sh"

llm=$top_builddir/samples/llm/devplug-llm
if [ ! -x "$llm" ]; then
    echo "skipped: devplug-llm is not built"
    exit 77
fi
"$built/tiny-model" "$work/model.safetensors" || exit
cat >"$work/config.json" <<'END'
{"model_type": "llama", "vocab_size": 8, "hidden_size": 8, "intermediate_size": 8,
 "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 32,
 "eos_token_id": null}
END
cat >"$work/tokenizer.json" <<'END'
{"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
 "decoder": {"type": "ByteLevel"},
 "model": {"type": "BPE", "merges": ["a b"],
           "vocab": {"a": 0, "b": 1, "c": 2, "d": 3, "e": 4, "f": 5, "g": 6, "ab": 7}}}
END

# swiglu is then composed, and argmax runs on the host. Fewer tokens would not earn a graph.
export DISCRETE_OPS=matmul,copy,cast,full,embedding,index_select,add,multiply,silu,rms_norm
DISCRETE_OPS=$DISCRETE_OPS,add_rms_norm,rope,kv_cache_write,paged_attention
set -- "$llm" --model "$work" --device discrete --prompt abc --max-tokens 18
result=0
"$@" --json >"$work/report" 2>&1
for wanted in composed host replays; do
    grep -q "\"$wanted\": *[1-9]" "$work/report" || { echo "no $wanted" && result=1; }
done
[ $result = 0 ] || cat "$work/report"
for failure in allocations calls losses; do
    sweep $failure "$@" || result=1
done
exit $result
