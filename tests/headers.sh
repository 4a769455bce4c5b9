#!/bin/sh
# Each public header compiles alone, as C99 and as C++.
set -eu
include=${top_srcdir:?}/sdk/include
for header in "$include"/devplug/*.h; do
    for language in "c -std=c99" "c++ -std=c++11"; do
        echo "$header as $language"
        # shellcheck disable=SC2086  # CC and the language are several words
        printf '#include <devplug/%s>\n' "${header##*/}" |
            ${CC:-cc} -x $language -pedantic -Wall -Wextra -Werror -I"$include" -fsyntax-only -
    done
done
