#!/bin/sh
# Prints a C file with the headers that NVRTC is given. Each argument is NAME=FILE, or NAME= for an
# empty header.
set -e

echo '#include "chain/compiler.h"'
echo "const int chain_header_count = $#;"
echo 'const char *const chain_header_names[] = {'
for pair; do
    echo "\"${pair%%=*}\","
done
echo '};'
echo 'const char *const chain_header_texts[] = {'
for pair; do
    [ -z "${pair#*=}" ] || sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' "${pair#*=}"
    echo '"",'
done
echo '};'
