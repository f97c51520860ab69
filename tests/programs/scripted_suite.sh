#!/bin/sh
# Speaks as a GoogleTest program does. Each line of the file `cases` is a name and a command.
case $1 in
--gtest_list_tests)
    echo Suite.
    sed 's/^\([^ ]*\).*/  \1/' cases
    exit
    ;;
esac
echo "[==========] Running 1 test"
while read -r name command; do
    grep -qw "Suite.$name" "${1#--gtest_flagfile=}" || continue
    echo "[ RUN      ] Suite.$name"
    echo "$name" >>"${0%.sh}.ran"
    if sh -c "$command" </dev/null; then
        echo "[       OK ] Suite.$name"
    else
        echo "[  FAILED  ] Suite.$name"
    fi
done <cases
