#!/bin/sh
# embed.sh FOLDER FILE...: prints the C source of embedded.h's table, for files under FOLDER.
set -eu
cd "$1"
shift
echo '#include "embedded.h"'
echo 'const embedded_file embedded_files[] = {'
for file; do
    bytes=$(od -A n -v -t o1 "$file")
    echo "    {\"$file\", \"\""
    echo "$bytes" | sed 's/ /\\/g; s/.*/     "&"/'
    echo '    },'
done
echo '    {0},'
echo '};'
