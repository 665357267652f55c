"""What we say of llama.cpp's template engine, held against the engine itself."""

import re
from contextlib import closing
from dataclasses import replace
from itertools import product

import jinja2
import pytest
from jinja2.defaults import DEFAULT_FILTERS, DEFAULT_NAMESPACE, DEFAULT_TESTS

from gguf_conformance.rules import conversations
from gguf_conformance.rules.dialect import builtins
from gguf_conformance.rules.dialect.values import OPERATORS
from gguf_conformance.rules.sandbox import try_template
from tests.support.jinja_engine import Engine

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:invalid escape sequence")]

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
CHAT = TOKENS | conversations.BY_NAME[conversations.CHAT].variables()


def lines(text):
    return text.strip().splitlines()


REFUSED_AT_LOAD = lines(r"""
{% do [].append(1) %}
{% raw %}{{{% endraw %}
{% with a = 1 %}{{ a }}{% endwith %}
{% block a %}b{% endblock %}
{% include 'a' ignore missing %}
{% import 'a' as b %}
{% from 'a' import b %}
{% print 1 %}
{% autoescape false %}a{% endautoescape %}
{%+ if true %}a{% endif %}
{% if true +%}a{% endif %}
{% if true: %}a{% endif %}
{% for a in [1] recursive %}{{ a }}{% endfor %}
{% for a in 1, 2 %}{{ a }}{% endfor %}
{% set a = 1, %}
{% filter upper | trim %}a{% endfilter %}
{% call messages.get() %}b{% endcall %}
{{ 1, 2 }}
{{ () }}
{{ (1,) }}
{{ 2 ** 3 }}
{{ 1e3 }}
{{ 1_000 }}
{{ 0x10 }}
{{ '\u00e9' }}
{{ '\d' }}
{{ '\0' }}
{{ é }}
{{ messages[0, 1] }}
{{ 1 is odd | string }}
""")

# Jinja runs each of these. The engine parses it, and then fails or gives something else.
LACKED = lines(r"""
{{ messages | groupby('role') | length }}
{{ 2.5 | round }}
{{ '%s!' % 'a' }}
{{ '%d' % 1 }}
{% set form = '%d' %}{{ form % 1 }}
{{ bos_token.replace('s', '%s %s') % (1, 2) }}
{{ '%s!' | format('a') }}
{{ '{0}'.format('a') }}
{{ '{a}'.format(a=1) }}
{% set a = {} %}{% set _ = a.update({'b': 1}) %}
{% set a = {'b': 1} %}{{ a.pop('b') }}
{% set a = [] %}{% set _ = a.extend([1]) %}
{{ ', '.join(['a', 'b']) }}
{{ bos_token.join(['a', 'b']) }}
{{ 'a'.find('a') }}
{{ 'a'.count('a') }}
{{ 'a'.startswith(('a', 'b')) }}
{{ 'aa'.replace('a', 'b', 1) }}
{{ 'aa' | replace('a', 'b', count=1) }}
{{ 'a b c'.split(' ', maxsplit=1) | length }}
{{ 'ab' | list | length }}
{{ 'ab' | first }}
{{ 'a b' | wordcount }}
{{ 'a' | e }}
{{ ([1] * 2) | length }}
{% for a in 'ab' %}{{ a }}{% endfor %}
{% for a in [1] %}{{ loop.cycle('a', 'b') }}{% endfor %}
{% for a in [1] %}{{ loop.depth }}{% endfor %}
{{ [1.5] | map('round') | join }}
{{ [1] | select('le', 1) | join }}
{{ messages | selectattr('role', '==', 'user') | list | length }}
{{ [{'a': {'b': 1}}] | map(attribute='a.b') | first }}
{{ [{'a': {'b': 1}}] | selectattr('a.b') | list | length }}
{{ 1 is le 2 }}
{{ 'a' is escaped }}
{{ 'round' is filter }}
{{ joiner()() }}
{% set a | upper %}b{% endset %}
{% macro f() %}{{ varargs | length }}{% endmacro %}{{ f(1) }}
{% macro f(a, b) %}{{ a }}{% endmacro %}{{ f(1) }}
{{ nothing | default }}
""")

# Jinja refuses or fails on most of these. The rest look like something that the engine lacks.
RUN = lines(r"""
{% generation %}a
{% set a = {} %}{% set a.b = 1 %}{{ a | tojson }}
{% set a = namespace(b=namespace(c=1)) %}{% set a.b.c %}d{% endset %}{{ a.b.c }}
{% set a, b = 1, 2 %}{{ a + b }}
{% for a, b in {'c': 1} %}{{ a }}{{ b }}{% endfor %}
{% for a in [1, 2, 3] if a > 1 %}{{ a }}{% break %}{% endfor %}
{% if 1 if true else 0 %}a{% endif %}
{% macro f(a=1, b) %}{{ a }}{{ b }}{% endmacro %}{{ f(2, 3, 4) }}
{% macro f(a) %}{{ a }}{{ caller() }}{% endmacro %}{% call f(1) %}b{% endcall %}
{% macro f() %}a{% endmacro %}{% set b = {'g': f} %}{{ b.g() }}
{% filter upper %}a{% endfilter %}
{% if lipsum is defined %}{{ lipsum() }}{% endif %}a
{% if bos_token.isdigit is defined %}{{ bos_token.isdigit() }}{% endif %}a
{{ [1 2,] | join }}{{ {'a': 1 'b': 2} | length }}{{ range(1 3) }}
{{ nothing.a.b['c'] }}{{ nothing.strip() }}{{ nothing.items() | length }}a
{{ 'a' + none }}{{ 'a' + 1 }}{{ nothing + 'a' }}{{ 1 + 2 ~ 'a' }}
{{ none }}{{ {'a': 1} }}{{ ['a', 1] }}
{{ 'a' | startswith('a') }}{{ ' a' | lstrip }}{{ {'a': 1} | keys }}{{ {'a': 1} | get('a') }}
{{ 'ab'.length() }}{{ ['a', 'b'].join('-') }}{{ tojson([1]) }}
{% if parts is not defined %}{% set parts = '' %}{% endif %}{% if parts %}{{ parts | first }}{% endif %}a
{{ '-a' | trim(chars='-') }}{{ ['a', 'b'].join(bos_token) }}
{{ none | default('a') }}{{ none | selectattr('a') | list | length }}
{{ '{} {}'.format(1, 'a') }}{{ 7 % 2 }}{{ '%' ~ 7 % 2 }}
{{ 'é\x41\n\\d' }}{{ 'a' "b" }}
{{ {'b': 'é', 'a': [1]} | tojson(indent=2, sort_keys=true) }}
{{ 0 < 1 <= 1 }}{{ 'abc'[::-1] }}{{ 'abc'[-1] }}{{ messages.0.role }}
{{ dict(a=1, **{'b': 2}) | dictsort | length }}{{ range(*[1, 3]) }}
{{ messages | map(attribute='role') | map('upper') | unique | sort | join(',') }}
{{ messages | selectattr('role', 'in', ['user']) | length }}
""")

VALUES = ("nothing", "none", "true", "2", "2.5", "'ab'", "['b', 'a']", "{'a': 1}", "namespace(a=1)")
# For the filters that need some.
ARGUMENTS = {
    **dict.fromkeys(("default", "d", "startswith", "endswith", "get", "append", "selectattr", "rejectattr"), "('a')"),
    "replace": "('a', 'b')",
    "slice": "(0, 1, 1)",
    "map": "('upper')",
    "sum": "(start=0)",
}


@pytest.fixture(scope="module")
def engine(llama_source):
    with closing(Engine(llama_source)) as running:
        yield running


def unreached(template):
    return "{% if never %}" + template + "{% endif %}"


def test_our_tables_are_the_engines(engine, llama_source):
    tables = {kind: set(names) for kind, names in engine.tables.items()}
    functions = tables.pop("global")
    tests = {name.removeprefix("test_is_") for name in functions} - functions
    assert {name for name in functions if not name.startswith("test_is_")} == builtins.GLOBALS
    assert tests - {"escaped", "filter"} == builtins.TESTS
    for unfinished in ("'a' is escaped", "'a' is filter", "'a' | join", "{} | join"):
        assert "NotImplemented" in engine.run("{{ " + unfinished + " }}", {})["error"]
    assert tables | {kind: tables[kind] - {"join"} for kind in ("String", "Object")} == builtins.BY_TYPE

    def named_in(path, pattern):
        return set(re.findall(pattern, (llama_source / path).read_text("utf-8")))

    assert named_in("common/jinja/parser.cpp", r'name == "(\w+)"') == builtins.STATEMENTS
    assert named_in("common/jinja/runtime.cpp", r'loop_obj->insert\("(\w+)"') == builtins.LOOP_FIELDS
    assert named_in("common/chat-tts-norm.cpp", r'ctx.set_val\("(\w+)"') == builtins.SPEECH_GLOBALS
    assert named_in("src/llama-chat.cpp", r'\{ "([^"]+)", +LLM_CHAT_TEMPLATE_') == builtins.TEMPLATES


@pytest.mark.parametrize("template", REFUSED_AT_LOAD)
def test_what_the_engine_cannot_parse_is_named(engine, template):
    ours = try_template(unreached(template), TOKENS)
    assert ("parses" in engine.run(unreached(template), CHAT), ours.loads, len(ours.lacks)) == (False, False, 1)


@pytest.mark.parametrize("template", LACKED)
def test_what_the_engine_cannot_run_is_named_in_a_branch_that_we_do_not_take(engine, template):
    real, ours = engine.run(template, CHAT), try_template(unreached(template), TOKENS)
    assert real.get("text") != jinja2.Template(template).render(CHAT)
    assert (real["parses"], ours.loads, len(ours.lacks)) == (True, True, 1)


@pytest.mark.parametrize("template", RUN)
def test_what_the_engine_runs_is_rendered_alike(engine, template):
    ours = try_template(template, TOKENS)
    assert (ours.reason, ours.lacks, ours.continued) == ("", {}, engine.run(template, CHAT)["text"])


def test_each_of_jinjas_names_is_refused_if_the_engine_does_not_know_it(engine):
    def is_known(form, name):
        errors = (engine.run(form % (value, name), {}).get("error", "") for value in VALUES[1:])
        return not all(re.search("Unknown|NotImplemented|not a function", error) for error in errors)

    methods = {name for kind in (str, list, dict, float) for name in dir(kind) if not name.startswith("_")} - {"join"}
    forms = {
        "{{ %s | %s(bos_token) }}": DEFAULT_FILTERS,
        "{{ %s is %s }}": filter(str.isidentifier, DEFAULT_TESTS),
        "{{ (%s).%s() }}": methods,
        "{{ %s }}{{ %s() }}": DEFAULT_NAMESPACE,
    }
    for form, names in forms.items():
        for name in names:
            assert is_known(form, name) != bool(try_template(unreached(form % ("a", name)), TOKENS).lacks), name


def expressions():
    for value, name in product(VALUES, sorted(builtins.FILTERS)):
        # Nothing in `VALUES` can be summed.
        if (name, value[0]) != ("sum", "["):
            yield f"{value} | {name}{ARGUMENTS.get(name, '')}"
    for left, sign, right in product(VALUES, OPERATORS, VALUES):
        yield f"{left} {sign} {right}"
    for value, after in product(VALUES, (".a", ".a.b", ".items.a", "[0]", "[1:]", "()", ".get(1)", " | default")):
        yield f"({value}){after}"


def test_we_fail_on_the_types_that_the_engine_fails_on(engine):
    templates = ["{% set result = " + each + " %}" for each in expressions()]
    templates += ["{% for a in " + value + " %}{% endfor %}" for value in VALUES]
    templates += ["{% set a = " + value + " %}{% set a.b = 1 %}" for value in VALUES]
    wrong = []
    for template in templates:
        ours, runs = try_template(template, TOKENS), "text" in engine.run(template, CHAT)
        if (ours.outcome == "rendered" and not ours.lacks, bool(ours.failures or ours.lacks)) != (runs, not runs):
            wrong.append((template, ours.reason))
    assert not wrong, "\n".join(map(str, wrong))


def test_the_bundled_templates_are_sound_and_render_as_in_the_engine(engine, llama_source):
    paths, compared = sorted((llama_source / "models" / "templates").glob("*.jinja")), 0
    for path in paths:
        template = path.read_text("utf-8")
        ours, able = try_template(template, TOKENS), engine.capabilities(template)
        assert (ours.outcome in ("rendered", "declined"), ours.lacks) == (True, {}), path.name
        assert not ours.failures or path.stem.endswith("-tts"), path.name
        in_parts = able["supports_typed_content"] and not able["supports_string_content"]
        forms = replace(conversations.BY_NAME[conversations.CHAT], in_parts=in_parts).forms()
        texts = (engine.run(template, TOKENS | form.variables()).get("text") for form in forms)
        real = next(filter(None, texts), "")
        assert bool(real) == bool(ours.continued), path.name
        if "strftime_now" not in template:
            assert ours.continued == real, path.name
            compared += bool(real)
    assert compared > 0.7 * len(paths) > 50
