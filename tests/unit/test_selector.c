#include "broker/model/send.h"
#include "common/buffer.h"
#include "tests/unit/dice.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static char long_text[20000];
static size_t lookups;
static uint64_t work;

static struct value text_of(const char *text)
{
    return (struct value){VALUE_TEXT, .bytes = {(const uint8_t *)text, strlen(text)}};
}

static struct value lookup(void *arg, const char *name)
{
    (void)arg;
    const struct {
        const char *name;
        struct value value;
    } properties[] = {
        {"five", {VALUE_INTEGER, .integer = 5}},
        {"least", {VALUE_INTEGER, .integer = INT64_MIN}},
        {"most", {VALUE_INTEGER, .integer = INT64_MAX}},
        {"half", {VALUE_REAL, .real = 0.5}},
        {"yes", {VALUE_FLAG, .flag = true}},
        {"no", {VALUE_FLAG, .flag = false}},
        {"word", text_of("it's")},
        {"wide", text_of("a\xc3\xa9\xf0\x9f\x98\x80z")},
        {"odd", text_of("50%_\\")},
        {"empty", text_of("")},
        {"$_\xc3\xa9", text_of("x")},
        {"long", text_of(long_text)},
    };
    lookups++;
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        if (strcmp(properties[i].name, name) == 0)
            return properties[i].value;
    return (struct value){0};
}

/* 'T', 'F' for false or unknown, or 'E' for an error. */
static char run(const char *text)
{
    struct selector *selector;
    struct error err;
    if (selector_compile(&selector, text, &err) != 0)
        return 'E';
    bool matches = selector_matches(selector, lookup, NULL, &work);
    selector_free(selector);
    return matches ? 'T' : 'F';
}

/* As run, with 'U' for unknown. */
static void expect_all(char expected, const char *const *texts)
{
    for (; *texts != NULL; texts++) {
        char negated[256];
        snprintf(negated, sizeof negated, "NOT (%s)", *texts);
        char outcome = run(*texts);
        if (outcome == 'F' && run(negated) == 'F')
            outcome = 'U';
        if (outcome != expected)
            printf("\n    %s: %c, not %c", *texts, outcome, expected);
        CU_ASSERT_EQUAL(outcome, expected);
    }
}

#define EXPECT(outcome, ...) expect_all(outcome, (const char *const[]){__VA_ARGS__, NULL})

static char run_repeated(const char *before, const char *middle, const char *after, size_t count)
{
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_append(&text, before, strlen(before));
    buffer_append(&text, middle, strlen(middle));
    for (size_t i = 0; i < count; i++)
        buffer_append(&text, after, strlen(after));
    buffer_append(&text, "", 1);
    char outcome = run((const char *)text.data);
    buffer_release(&text);
    return outcome;
}

static void logic_has_three_values(void)
{
    EXPECT('T', "", " \t", "yes", "gone OR yes", "yes or gone", "NOT no", "yes OR no AND no", "NOT five = 4",
           "gone IS NULL", "five is not null", "(gone = 1) IS NULL", "no = NOT yes", "NOT five");
    EXPECT('F', "no", "gone AND no", "no AND gone", "(yes OR no) AND no", "five IS NULL", "five");
    EXPECT('U', "gone", "NULL", "gone OR no", "yes AND gone", "gone = 1", "1 <> gone", "gone = gone",
           "gone + 1 > 0", "FIVE = 5");
}

static void comparisons_promote_numbers_and_nothing_else(void)
{
    EXPECT('T', "five = 5.0", "half < 1", "five >= 5", "five <= 5", "five <> 4", "word = 'it''s'",
           "yes = TRUE", "most > 9223372036854775806", "five <> '5'", "empty = ''", "$_\xc3\xa9 = 'x'",
           "wide < word");
    EXPECT('F', "five = '5'", "word > 1", "yes = 1", "five > 5", "five < 5", "word = 'IT''S'");
}

static void literals_are_javas(void)
{
    EXPECT('T', "five = 0x5", "0XfF = 255", "017 = 15", "five = 5L", "half = .5", "half = 5E-1", "five = 5.",
           "half = 0.5f", "five = 5d", "1.e+2 = 100", "least = -9223372036854775808", "five /* = 4 */ = 5",
           "five -- four\n = 5", "--five = 5");
    EXPECT('E', "five = 9223372036854775808", "five = 99999999999999999999", "five = 1e999", "five = 08",
           "five = 0x", "five = 1e");
}

static void arithmetic_is_defined_everywhere(void)
{
    EXPECT('T', "1 + 2 * 3 = 7", "10 - 2 - 3 = five", "five / 2 = 2.5", "five % 2 = 1", "-five = 0 - +5",
           "most + 1 = least", "-least = least", "most * 2 = -2", "least / -1 > 0", "least % -1 = 0",
           "five / 0 > most", "-five / 0 < least", "half + 1 = 1.5");
    EXPECT('F', "0 / 0 = 0 / 0", "five % 0 >= 0");
    EXPECT('U', "word + 1 = 1", "-yes = 1");
}

static void between_and_in(void)
{
    EXPECT('T', "five BETWEEN 5 AND 5 AND yes", "five NOT BETWEEN 6 AND gone", "half between 0 and 2 - 1",
           "word IN ('z', 'it''s', 'a', '')", "empty IN ('b', '')", "word NOT IN ('it')");
    EXPECT('F', "five BETWEEN 6 AND gone", "five NOT BETWEEN 1 AND 9",
           "word IN ('its') OR wide IN ('it''s')");
    EXPECT('U', "gone BETWEEN 1 AND 2", "five BETWEEN 1 AND gone", "gone NOT IN ('a')", "five IN ('5')");
}

/* By the definition: % is any run of characters, and _ any one. Here the letter e stands for a wide one. */
static bool is_like_by_definition(const char *text, const char *pattern)
{
    size_t size = strlen(text);
    bool reaches[256] = {true};
    for (; *pattern != '\0'; pattern++) {
        for (size_t i = size; *pattern != '%' && i > 0; i--)
            reaches[i] = reaches[i - 1] && (*pattern == '_' || *pattern == text[i - 1]);
        reaches[0] &= *pattern == '%';
        for (size_t i = 1; *pattern == '%' && i <= size; i++)
            reaches[i] |= reaches[i - 1];
    }
    return reaches[size];
}

static char *widen(char *out, const char *text)
{
    for (; *text != '\0'; text++)
        out += *text == 'e' ? sprintf(out, "\xe2\x82\xac") : sprintf(out, "%c", *text);
    *out = '\0';
    return out;
}

static void like_agrees_with_its_definition(void)
{
    size_t matches = 0;
    for (size_t round = 0; round < 20000; round++) {
        char text[128] = "";
        char pattern[256] = "";
        char selector[1024] = "long LIKE '";
        size_t runs = round % 2 == 0 ? 4 : 60;
        for (size_t i = 0, at = 0, size = dice_below(round % 2 == 0 ? 8 : 120); i < size; i++) {
            text[i] = "aabe"[dice_below(4)];
            if (dice_below(runs) == 0)
                pattern[at++] = '%';
            if (dice_below(runs) != 0)
                pattern[at++] = (char)(dice_below(4) == 0 ? '_' : dice_below(4 * runs) == 0 ? 'a' : text[i]);
        }
        widen(long_text, text);
        sprintf(widen(selector + strlen(selector), pattern), "'");
        bool is_like = is_like_by_definition(text, pattern);
        matches += is_like;
        CU_ASSERT_EQUAL_FATAL(run(selector), is_like ? 'T' : 'F');
    }
    CU_ASSERT(matches > 2000 && matches < 18000);
}

static void like_counts_characters(void)
{
    EXPECT('T', "wide LIKE 'a__z'", "wide LIKE '%_z'", "wide LIKE 'a%%z'", "empty LIKE '%'", "empty LIKE ''",
           "odd LIKE '50!%!_\\' ESCAPE '!'", "odd LIKE '%\\\\' ESCAPE '\\'", "odd LIKE '%\\' ESCAPE '\\'",
           "odd LIKE '50\xc3\xa9%%' ESCAPE '\xc3\xa9'", "wide LIKE 'a\xc3\xa9\xc3\xa9_z' ESCAPE '\xc3\xa9'",
           "word NOT LIKE 'it'");
    EXPECT('F', "wide LIKE 'a___z'", "wide LIKE '%_____'", "empty LIKE '_'", "word LIKE 'it.s'",
           "five LIKE '5'", "word LIKE 'it!_s' ESCAPE '!'");
    EXPECT('U', "gone LIKE '%'");
    memset(long_text, 'a', sizeof long_text - 1);
    EXPECT('F', "long LIKE '%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%b'");
}

static void errors_say_what_and_where(void)
{
    EXPECT('E', "five =", "(yes", "yes)", "5", "'a'", "five + 1", "yes AND 1", "word = 'a", "five == 5",
           "five != 5", "word > 'a'", "five = NULL", "TRUE = 1", "word IN ()", "word IN (1)", "1 IN ('a')",
           "word LIKE word", "word LIKE 'a' ESCAPE 'ab'", "word LIKE 'a' ESCAPE ''", "five NOT 5",
           "five IS 5", "five BETWEEN 1 OR 2", "yes /* no", "\"five\" = 5", "XPATH '/a'", "word = '\xff'",
           "and = 1");
    struct selector *selector;
    struct error err;
    CU_ASSERT_EQUAL(selector_compile(&selector, "yes AND REGEX('a', word)", &err), ERR_SYNTAX);
    CU_ASSERT_STRING_EQUAL(err.text, "the selector is invalid at byte 14: functions are not supported");
}

static void size_and_nesting_are_limited(void)
{
    CU_ASSERT_EQUAL(run_repeated("no OR ", "yes", "", 5000), 'T');
    CU_ASSERT_EQUAL(run_repeated("1+", "0 = 16000", "", 16000), 'T');
    CU_ASSERT_EQUAL(run_repeated(" ", "yes", "", SELECTOR_SIZE_MAX - 3), 'T');
    CU_ASSERT_EQUAL(run_repeated(" ", "yes", "", SELECTOR_SIZE_MAX - 2), 'E');
    CU_ASSERT_EQUAL(run_repeated("(", "yes", ")", SELECTOR_DEPTH_MAX), 'T');
    CU_ASSERT_EQUAL(run_repeated("(", "yes", ")", SELECTOR_DEPTH_MAX + 1), 'E');
    CU_ASSERT_EQUAL(run_repeated("NOT ", "yes", "", 8000), 'E');
    CU_ASSERT_EQUAL(run_repeated("-", "1 = 1", "", 30000), 'E');
}

static void a_decided_condition_looks_no_further(void)
{
    lookups = 0;
    CU_ASSERT_EQUAL(run("yes OR five = 1 OR five = 2"), 'T');
    CU_ASSERT_EQUAL(run("no AND five = 1"), 'F');
    CU_ASSERT_EQUAL(lookups, 2);
}

static void a_name_is_looked_up_once(void)
{
    lookups = 0;
    CU_ASSERT_EQUAL(run("five = 1 OR absent = 1 OR half = five OR absent = 2 OR five = 5"), 'T');
    CU_ASSERT_EQUAL(lookups, 3);
}

static struct value the_value(void *value, const char *name)
{
    (void)name;
    return *(struct value *)value;
}

static void a_key_never_rules_out_what_matches(void)
{
    static const char *const constants[] = {"5",     "5.0", "'5'",   "'5.0'",  "0",
                                            "0.0",   "0.5", "'0.5'", "'true'", "TRUE",
                                            "FALSE", "1",   "''",    "'x'",    "9007199254740993"};
    static const char *const forms[] = {"p = %s",
                                        "%s = p",
                                        "p = %s AND p = p AND TRUE",
                                        "p = %s OR TRUE",
                                        "p = %s AND TRUE OR TRUE",
                                        "NOT p = %s",
                                        "(p = %s AND TRUE) = FALSE",
                                        (SELECTOR_CONVERTS_TEXT "p = %s")};
    struct value values[] = {{0},
                             {VALUE_INTEGER, .integer = 5},
                             {VALUE_INTEGER, .integer = 0},
                             {VALUE_INTEGER, .integer = 9007199254740993},
                             {VALUE_REAL, .real = 5},
                             {VALUE_REAL, .real = -0.0},
                             {VALUE_REAL, .real = 0.5},
                             {VALUE_REAL, .real = 9007199254740992},
                             {VALUE_FLAG, .flag = true},
                             {VALUE_FLAG, .flag = false},
                             text_of("5"),
                             text_of("5.0"),
                             text_of("05"),
                             text_of("0.50"),
                             text_of("true"),
                             text_of("TRUE"),
                             text_of(""),
                             text_of("x")};
    size_t ruled_out = 0;
    for (size_t i = 0; i < COUNT_OF(forms) * COUNT_OF(constants); i++) {
        char text[100];
        struct selector *selector;
        struct error err;
        snprintf(text, sizeof text, forms[i % COUNT_OF(forms)], constants[i / COUNT_OF(forms)]);
        CU_ASSERT_EQUAL_FATAL(selector_compile(&selector, text, &err), 0);
        struct selector_key key = selector_key(selector);
        for (struct value *value = values; key.name != NULL && value < values + COUNT_OF(values); value++) {
            bool is_ruled_out = selector_key_rules_out(key, selector_print(key, *value));
            CU_ASSERT(!is_ruled_out || !selector_matches(selector, the_value, value, &work));
            ruled_out += is_ruled_out;
        }
        selector_free(selector);
    }
    CU_ASSERT(ruled_out > 3 * COUNT_OF(constants) * COUNT_OF(values) / 2);
}

static void what_changes_between_deliveries_is_no_key(void)
{
    struct selector *selector;
    struct error err;
    CU_ASSERT_EQUAL_FATAL(selector_compile(&selector, "JMSXDeliveryCount = 2", &err), 0);
    CU_ASSERT_PTR_NULL(selector_key(selector).name);
    selector_free(selector);
}

TESTS(TEST(logic_has_three_values), TEST(comparisons_promote_numbers_and_nothing_else),
      TEST(literals_are_javas), TEST(arithmetic_is_defined_everywhere), TEST(between_and_in),
      TEST(like_agrees_with_its_definition), TEST(like_counts_characters), TEST(errors_say_what_and_where),
      TEST(size_and_nesting_are_limited), TEST(a_decided_condition_looks_no_further),
      TEST(a_name_is_looked_up_once), TEST(a_key_never_rules_out_what_matches),
      TEST(what_changes_between_deliveries_is_no_key));
