"""llama.cpp's own template engine, compiled from its source. The build is kept, since it takes most of a minute."""

import hashlib
import json
import os
import subprocess

from tests.support.native import compile_to

_PARTS = ("json", "unicode", *(f"jinja/{name}" for name in ("lexer", "parser", "runtime", "value", "string", "caps")))

_MAIN = r"""
#include "jinja/caps.h"
#include "jinja/parser.h"
#include "json.h"
#include <iostream>
using namespace jinja;

extern "C" void ggml_abort(const char *, int, const char *, ...) { abort(); }

static common_json names(const func_builtins & builtins) {
    auto found = common_json::array();
    for (const auto & each : builtins) found.push_back(each.first);
    return found;
}

int main() {
    auto tables = common_json::object();
    tables["global"] = names(global_builtins());
    for (const value & each : std::vector<value>{
        mk_val<value_int>(0), mk_val<value_float>(0.0), mk_val<value_bool>(true), mk_val<value_string>(),
        mk_val<value_array>(), mk_val<value_object>(), mk_val<value_none>(), mk_val<value_undefined>(),
    }) tables[each->type()] = names(each->get_builtins());
    std::cout << tables.dump() << std::endl;

    for (std::string line; std::getline(std::cin, line);) {
        auto request = common_json::parse(line), answer = common_json::object();
        try {
            auto source = request.at("template").get<std::string>();
            auto parsed = parse_from_tokens(lexer().tokenize(source));
            answer["parses"] = true;
            if (request.at("variables").is_null()) {
                for (const auto & each : caps_get(parsed).to_map()) answer[each.first] = each.second;
            } else {
                context scope(source);
                global_from_json(scope, request.at("variables"), false);
                answer["text"] = runtime::gather_string_parts(runtime(scope).execute(parsed))->as_string().str();
            }
        } catch (const std::exception & error) {
            answer["error"] = std::string(error.what());
        }
        std::cout << answer.dump_safe() << std::endl;
    }
}
"""


def _built(tree):
    sources = [tree / "common" / f"{part}.cpp" for part in _PARTS]
    digest = hashlib.sha256(b"".join([_MAIN.encode(), *(path.read_bytes() for path in sources)])).hexdigest()
    program = tree.parent / "jinja-engine" / digest[:16]
    if not program.exists():
        includes = (f"-I{tree / folder}" for folder in ("common", "vendor", "ggml/include"))
        partial = program.with_suffix(f".{os.getpid()}")
        compile_to(partial, _MAIN, "-std=c++17", "-DNDEBUG", "-w", *includes, *sources, language="c++").rename(program)
    return program


class Engine:
    def __init__(self, tree):
        self.process = subprocess.Popen([_built(tree)], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        # The names of the built-in functions: global ones, and those of each type of value.
        self.tables = json.loads(self.process.stdout.readline())

    def run(self, template, variables):
        """Has `parses` if it does, and `text` or `error`."""
        self.process.stdin.write(json.dumps({"template": template, "variables": variables}).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def capabilities(self, template):
        """What llama.cpp finds out by trial, and shapes a template's messages by."""
        return self.run(template, None)

    def close(self):
        self.process.communicate()
