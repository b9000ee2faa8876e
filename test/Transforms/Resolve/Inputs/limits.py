"""Prints a program that needs COUNT `choices` or `copies`, and what it expects beyond LIMIT."""

import sys

REF, TENSOR = "!ballast.ref<i32>", "tensor<i32>"
kind, count, limit = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def expect(diagnostic):
    if count > limit:
        print(f"// expected-{diagnostic}")


def choices():
    """Variable i holds i, and the result is the value of variable %which."""
    print(f"func.func @main(%which: index) -> {TENSOR} {{")
    for i in range(count):
        print(f"%value{i} = arith.constant dense<{i}> : {TENSOR}")
        expect(f"remark @+1 {{{{a reference is chosen among more than {limit} storages}}}}")
        print(f"%r{i} = ballast.var %value{i} : {TENSOR}")
    expect("note @+1 {{here}}")
    print(f"%chosen = scf.index_switch %which -> {REF}")
    for i in range(1, count):
        print(f"case {i} {{ scf.yield %r{i} : {REF} }}")
    print(f"default {{ scf.yield %r0 : {REF} }}")
    print(f"%now = ballast.read %chosen : {TENSOR}\nreturn %now : {TENSOR}\n}}")


def copies():
    """Call i passes %a, then %a or %b for each bit of i. The result counts the calls."""
    bits = range(count.bit_length())
    arguments = "".join(f", %r{bit}: {REF}" for bit in bits)
    print(f"func.func private @count(%r: {REF}{arguments}) {{")
    print(f"%one = arith.constant dense<1> : {TENSOR}\n%old = ballast.read %r : {TENSOR}")
    print(f"%new = arith.addi %old, %one : {TENSOR}\nballast.inplace %r = %new : {TENSOR}")
    print(f"return\n}}\nfunc.func @main(%x: {TENSOR}) -> {TENSOR} {{")
    for name in "ab":
        expect(f"remark @+1 {{{{a callee would need more than {limit} copies, one for each}}}}")
        print(f"%{name} = ballast.var %x : {TENSOR}")
    for i in range(count):
        if i == limit:
            expect("note @+1 {{here}}")
        operands = "".join(", %b" if i >> bit & 1 else ", %a" for bit in bits)
        print(f"call @count(%a{operands}) : ({REF}{f', {REF}' * len(bits)}) -> ()")
    print(f"%now = ballast.read %a : {TENSOR}\nreturn %now : {TENSOR}\n}}")


{"choices": choices, "copies": copies}[kind]()
