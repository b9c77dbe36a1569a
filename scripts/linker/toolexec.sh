#!/bin/sh
# For `go build -toolexec`, runs LINKER in place of Go's: toolexec.sh LINKER TOOL ARGUMENT...
linker=$1
shift
case $1 in */link) ;; *) exec "$@" ;; esac

# Go links again when this version changes.
if [ "$2" = -V=full ]; then
	echo "$("$@") $(cksum <"$linker")"
	exit
fi
shift
exec "$linker" "$@"
