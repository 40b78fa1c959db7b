"""Templates give what Python's jinja2 gives, and the rest is refused by name."""

import tiny
from support import Case, call, chat_call, needs, render_with_jinja

TOOL = {"name": "weather", "parameters": {"city": {"type": "string", "note": "Zürich <b> 😀"}, "days": [1, 2.5, None]}}
VARIABLES = {"s": "  Héllo, wörld\n", "n": 7, "xs": [3, 1, 2], "tool": TOOL, "words": ["b", "A", "a", ""]}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": " Hi "},
    {"role": "assistant", "content": "<think>\nhm\n</think>\n\nHello"},
    {"role": "user", "content": "Rain?"},
    {"role": "assistant", "content": "No."},
]

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 7.5 // 2, -7.5 % 2, -n, +n, true + 1, 1e3, 1e16, 1.5e-7, 0.1 + 0.2
'a' ~ 1 ~ none ~ missing ~ [true], 'ab' * 2, 2 * [0], 'a' * -1, xs + [0], 'a' "b", 1 ~ 2 * 3, (1,), (), {'a': {'b': 1}}
'\n\t\\\'\"\x41\u00e9\U0001f600\101', "it's", 'say "x"', '\x00\x7f\u200b\u00a0', '}}', '%}'
1 < 2, 2 <= 2.0, 'a' > 'B', [1, 2] < [1, 3], 1 == true, xs == [3, 1, 2], (1,) == [1], tool == tool, missing == none
'll' in s, 1 in xs, 'name' in tool, 4 not in xs, 1 in missing, not 1 in xs, '' in s, 1 in tool
0 or 'b', 'a' and '', not [], 1 if n else 2, 1 if not n else 2 if xs else 3, (1 if false) is defined, true or missing.x
s[2], s[3], s[-1], s[3:6], s[::-1], s[-4::-2], s[:99], xs[1:], xs[:-1], xs[::2], xs[::-1], xs[9] is defined, xs.0
tool.name, tool['name'], tool.parameters.days[1], tool.absent is defined, tool.items is defined, none.x is defined
s.strip(), s.lstrip(), s.rstrip('\nd'), s.split(), s.split(','), s.split(none, 1), 'a,b,,'.split(',', 2), ''.split()
s.startswith('  H'), s.endswith(('x', '\n')), s.replace('l', 'L', 2), 'ab'.replace('', '-'), s.find('w'), s.find('z')
s.upper(), s.lower(), s.title(), "it's a-b".title(), 'aB'.capitalize(), '-'.join(words), 'a\r\nb\n\n'.splitlines()
tool.get('name'), tool.get('x'), tool.get('x', 1), tool.keys() | list, tool.values() | first, tool.items() | list
s | trim, s | trim(' \nd'), s | length, xs | count, missing | length, s | upper, "it's a-b" | title, 'ßa' | upper
s | lower, 'aB' | capitalize, s | replace('l', 1), n | string, tool | string, ('a' | safe) ~ 1, none | trim, -n | abs
xs | first, xs | last, [] | first is defined, xs | min, words | max, xs | reverse | list, s | reverse, 'ab' | list
xs | sort, words | sort(reverse=true), words | sort(case_sensitive=true), words | unique | list, tool | dictsort
messages | sort(attribute='role') | map(attribute='content') | join('|'), {'a': 2, 'b': 1} | dictsort(by='value')
xs | join, messages | join(', ', attribute='role')
words | map('upper') | list, xs | map(attribute='x', default=0) | list
xs | select('odd') | list, xs | reject('gt', 1) | list, words | select | list, none | select | list, tool | items | list
messages | selectattr('role', 'equalto', 'user') | list | length, messages | rejectattr('role', 'in', ['user']) | first
'yes' if [] | select else 'no', [tool] | map(attribute='parameters.days.0') | list, [tool] | selectattr('name') | list
missing | default('d'), none | default('d'), '' | d('d', true), missing | default, missing | default(none)
'12' | int, ' 1.9 ' | int, 'x' | int(5), 2.7 | int, none | int, '1.5' | float, n | float, true | int
'a\nb\n\nc\n' | indent, 'a\nb' | indent(2, true), 'a\n\nb' | indent('>', blank=true)
tool | tojson, tool | tojson(indent=2), tool | tojson(ensure_ascii=true, sort_keys=true), '\x01\b\x7f"' | tojson
[[], {}, (1, 2)] | tojson(indent=0), tool | tojson(separators=(',', ':')), 1.0 | tojson
n is number, true is number, true is integer, 1.0 is float, true is boolean, 1 is true, false is false, none is none
s is string, s is iterable, tool is mapping, tool is sequence, n is iterable, missing is iterable, s is not undefined
n is odd, n is even, n is divisibleby 7, n is eq 7, n is ne(7), n is in xs, n is lt 8 and n is ge 7
range(3) | list, range(5, 0, -2) | list, range(2, 2) | list, dict(a=1, **{'b': 2}), tools, documents
strftime_now is defined
1 < n < 9, 1 < n < 2 < missing, ('<' + '"' | safe + "'&") ~ '>', strftime_now('%Y %%') | length, add_generation_prompt
"""

STATEMENTS = [
    "a\n  {% if n %}\n  b\n  {% endif %}\n c {% if n %} d {% endif %}  \n{# x #}\n\t{{ n }}\n\n",
    "a \n {%- if n -%} \n b {{- n -}} \n c {#- x -#} d\n  {%+ endif +%}\ne\r\nf { g } {{ '{{' }}",
    "  {% if n %}\n  {% if n %}  {% if n %}x{% endif %}{% endif %}{{ n }}  {% endif %}",
    "{% if n < 0 %}a{% elif n < 5 %}b{% elif n < 9 %}c{% else %}d{% endif %}{% if missing %}{{ 1 | round }}{% endif %}",
    "{% for x in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last }}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ loop.length }} {{ loop.previtem }} {{ loop.nextitem }};{% endfor %}",
    "{% for x in xs %}{% for c in 'ab' %}{{ loop.index }}{{ c }}{% endfor %}{{ loop.index }}{% endfor %}{{ x }}",
    "{% for k, v in tool.items() %}{{ k }}={{ v }}{% endfor %}{% for k in tool %}{{ k }}{% endfor %}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for (a, b), c in [[[1, 2], 3]] %}{{ a + b + c }}{% endfor %}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x == 3 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in xs %}{{ n }}{% set n = x %}{{ n }}{% endfor %}{{ n }}{% if n %}{% set n = 0 %}{% endif %}{{ n }}",
    "{% set ns = namespace(sum=0) %}{% for x in xs %}{% set ns.sum = ns.sum + x %}{% endfor %}{{ ns.sum }}",
    "{% set a, b = 1, 2 %}{% set text %} {{ a }}{% set b = 3 %}{{ b }} {% endset %}[{{ text }}]{{ b }}",
    "{% macro f(a, b=n, c=a) %}{{ a }}{{ b }}{{ c }}{{ x }}{% endmacro %}{% for x in xs %}{{ f(x, c=0) }}{% endfor %}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(5) | reverse }}",
    "{% set messages = messages[1:] %}{{ messages | length }}",
]

# These are written for the tests. Each has one of the habits of published templates.
TURN = "{{ '<s>' + m.role + '\n' + content + '</s>\n' }}{% endfor %}{{ '<s>assistant\n' if add_generation_prompt }}"
PLAIN = "{% for m in messages %}{% set content = m.content | trim %}" + TURN
DROPS_REASONING = (
    "{% for m in messages %}{% set content = m.content.split('</think>')[-1].lstrip() %}"
    "{% if loop.last and m.role == 'assistant' %}{% set content = '<think></think>' + content %}{% endif %}" + TURN
)
MOVES_THE_SYSTEM_PROMPT = (
    "{% for m in messages[1:] %}{% if m.role == 'user' %}[Q]{{ messages[0].content if loop.last }}{{ m.content }}[A]"
    "{% else %}{{ m.content[-5:] }}</s>{% endif %}{% endfor %}"
)


def render(source, messages=MESSAGES, **variables):
    return chat_call("render", messages, source=source, **VARIABLES | variables)


@needs("jinja2")
class AgainstJinja(Case):
    def expect_same(self, source, messages=MESSAGES, **variables):
        with self.subTest(source):
            expected = render_with_jinja(source, messages, **VARIABLES | variables)
            self.assertEqual(render(source, messages, **variables), expected)

    def test_expressions(self):
        for line in EXPRESSIONS.strip().splitlines():
            self.expect_same("{{ [" + line + "] }}")

    def test_statements_and_spaces(self):
        for source in STATEMENTS:
            self.expect_same(source)

    def test_conversations(self):
        for source in [PLAIN, DROPS_REASONING, MOVES_THE_SYSTEM_PROMPT]:
            self.expect_same(source)
            self.expect_same(source, MESSAGES[:-1], add_generation_prompt=True)
        calls = [{"role": "assistant", "content": [{"type": "text", "text": "x"}], "tool_calls": [TOOL]}]
        self.expect_same("{{ messages | tojson }} {{ tools | tojson }}", calls, tools=[TOOL])

    def test_reasoning_is_given_under_both_names_that_templates_read(self):
        source = "{{ messages[0].thinking }} {{ messages[0].reasoning_content }}"
        self.assertEqual(render(source, [MESSAGES[4] | {"reasoning": "hm"}]), "hm hm")

    def test_what_fails_there_fails_here(self):
        bad_values = "missing.x; 'a' + 1; 'a' + missing; 1 / 0; 1 < 'a'; n | length; xs | select | length; xs[::0]"
        bad_calls = "missing | tojson; xs.append(1); n(); range(100001)"
        for expression in f"{bad_values}; {bad_calls}; 1 +; (1; 1 2".split("; "):
            with self.subTest(expression):
                self.assertRaises(Exception, render_with_jinja, "{{ " + expression + " }}", **VARIABLES)  # noqa: B017
                self.refuses("chat template: line 1: ", render, "{{ " + expression + " }}")


class Refusals(Case):
    def test_errors_name_the_line_and_the_cause(self):
        for source, message in [
            ("\n\n{{ raise_exception('Roles must alternate') }}", "line 3: Roles must alternate"),
            ("\n{{ missing.role }}", 'line 2: "missing" is undefined'),
            ("{% extends 'x' %}", 'the statement "extends" is not supported'),
            ("{{ s | wordwrap }}", 'the filter "wordwrap" is not supported'),
            ("{{ s is upper }}", 'the test "upper" is not supported'),
            ("{{ s.zfill(3) }}", 'the method "zfill" of a string is not supported'),
            ("{{ s | trim(side=1) }}", 'the argument "side" is not supported'),
            ("{{ '%d' % 1 }}", "formatting with % is not supported"),
            ("{{ {1: 2} }}", "a key that is not a string is not supported"),
            ("{% set ns = namespace() %}{% set ns.me = ns %}", "a namespace inside another value is not supported"),
            ("{% if n %}", '"endif" is missing'),
            ("{% if n %}{% endfor %}", '"endfor" is out of place'),
            ("{% break %}", "outside a loop"),
            ("{{ 'a", "a string is not closed"),
            (b"\xff", "must be UTF-8"),
        ]:
            with self.subTest(source):
                self.refuses(message, render, source)
        self.refuses("message 0: its content must be UTF-8", call, "render", source="", messages=[["a", b"\xff", ""]])
        self.refuses("message 0: its fields: it is not JSON", call, "render", source="", messages=[["a", "", "{"]])

    def test_limits(self):
        def repeat(update):
            return (
                "{% set ns = namespace(x='ab') %}{% for i in range(200) %}{% set ns.x = " + update + " %}{% endfor %}"
            )

        for source, message in [
            ("{{ " + "(" * 9999 + " }}", "nested more than 64 deep"),
            ("{{ 1" + " + 1" * 9999 + " }}", "nested more than 400 deep"),
            ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nested more than 400 deep"),
            (repeat("[ns.x]"), "nested more than 100 deep"),
            (repeat("[ns.x, ns.x]"), "grows past 32 MiB"),
            ("{{ 'ab' * 10000000000 }}", "grows past 32 MiB"),
            ("{% set s = 'a' * 999999 %}{% for i in range(99999) %}{{ s == s }}{% endfor %}", "too many steps"),
            ("{{ 9223372036854775807 + 1 }}", "more than 64 bits"),
            (" " * (2**20 + 1), "at most 1048576 bytes"),
        ]:
            with self.subTest(message):
                self.refuses(message, render, source)


@needs("tokenizers")
class Answers(Case):
    def answers(self, source, messages=MESSAGES):
        """The text of each run of tokens that are marked as answers."""
        self.write("chat_template.jinja", source)
        self.load(tiny.tokenizer("roberta"))
        chat = chat_call("encode_chat", messages)
        self.assertEqual(chat["ids"], call("encode", text=chat_call("render", messages), special=False))
        runs = [[]]
        for token, is_answer in zip(chat["ids"], chat["is_answer"], strict=True):
            runs[-1].append(token) if is_answer else runs.append([])
        return [call("decode", ids=run, skip=False) for run in runs if run]

    def test_an_answer_reaches_from_the_prompt_to_the_end_of_its_turn(self):
        self.assertEqual(self.answers(PLAIN), [MESSAGES[2]["content"] + "</s>\n", "No.</s>\n"])
        self.assertEqual(self.answers(PLAIN, MESSAGES[-1:]), ["No.</s>\n"])
        self.assertEqual(self.answers(PLAIN, MESSAGES[:2]), [])
        self.assertEqual(self.answers("{% generation %}a{% endgeneration %}", []), [])

    def test_templates_that_write_the_last_turn_differently(self):
        self.assertEqual(self.answers(DROPS_REASONING), ["Hello</s>\n", "<think></think>No.</s>\n"])
        self.assertEqual(self.answers(MOVES_THE_SYSTEM_PROMPT), ["Hello</s>", "No.</s>"])
