# Each program replays its folder of fuzz/inputs. Linked with -fsanitize=fuzzer, as scripts/fuzz
# does, it takes libFuzzer's main in place of replay.c's and is a fuzzer.
FUZZ_INCLUDES = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) -I$(top_srcdir)/sdk -I$(top_srcdir)/sdk/support \
    -I$(top_srcdir)/samples -I$(top_srcdir)/samples/common
FUZZ_LIBS = fuzz/libfuzz.la $(top_builddir)/samples/common/libsamples.la

check_LTLIBRARIES += fuzz/libfuzz.la
fuzz_libfuzz_la_CPPFLAGS = $(FUZZ_INCLUDES) -DFUZZ_INPUTS='"$(abs_srcdir)/fuzz/inputs"'
fuzz_libfuzz_la_SOURCES = fuzz/replay.c fuzz/target.c fuzz/target.h

check_PROGRAMS += fuzz/manifest
fuzz_manifest_CPPFLAGS = $(FUZZ_INCLUDES)
fuzz_manifest_LDADD = $(FUZZ_LIBS) $(top_builddir)/sdk/libcore.la

check_PROGRAMS += fuzz/safetensors
fuzz_safetensors_CPPFLAGS = $(FUZZ_INCLUDES)
fuzz_safetensors_LDADD = $(FUZZ_LIBS)

check_PROGRAMS += fuzz/operators
fuzz_operators_CPPFLAGS = $(FUZZ_INCLUDES)
fuzz_operators_LDADD = $(FUZZ_LIBS) $(top_builddir)/sdk/conformance/libconformance.la \
    $(top_builddir)/sdk/libcore.la
fuzz_operators_SOURCES = fuzz/call_mutator.c fuzz/call_text.c fuzz/call_text.h fuzz/operators.c

if BUILD_LLM
check_PROGRAMS += fuzz/llm-config fuzz/tokenizer
endif
fuzz_llm_config_CPPFLAGS = $(FUZZ_INCLUDES)
fuzz_llm_config_LDADD = $(top_builddir)/samples/llm/libreaders.la $(FUZZ_LIBS)
fuzz_llm_config_SOURCES = fuzz/llm_config.c
fuzz_tokenizer_CPPFLAGS = $(FUZZ_INCLUDES)
fuzz_tokenizer_LDADD = $(fuzz_llm_config_LDADD)

if BUILD_VISION
check_PROGRAMS += fuzz/vision-config
endif
fuzz_vision_config_CPPFLAGS = $(FUZZ_INCLUDES)
fuzz_vision_config_LDADD = $(top_builddir)/samples/vision/libreaders.la $(FUZZ_LIBS)
fuzz_vision_config_SOURCES = fuzz/vision_config.c

EXTRA_DIST += fuzz/inputs fuzz/json.dict
