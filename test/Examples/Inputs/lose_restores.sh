#!/bin/sh
# Stands in for ballast-opt, which is on the path: lose_restores.sh PROGRAM PASS...
program=$1
shift
grep -v ballast.restore "$program" | ballast-opt "$@"
