#include "broker/selector/internal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#define DIGITS "0123456789"

static void reject(struct scanner *scanner, const char *problem)
{
    scanner->token = TOKEN_BAD;
    scanner->problem = problem;
}

static void yield_literal(struct scanner *scanner, struct value value)
{
    scanner->token = TOKEN_LITERAL;
    scanner->value = value;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || (uint8_t)c >= 0x80;
}

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

/* Stops at a comment that does not end. */
static const char *skip_blanks(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\n\r\f");
        const char *end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
        if (end != NULL) {
            at = end + 2;
            continue;
        }
        /* Without a line break behind them, two dashes are two signs. */
        end = at[0] == '-' && at[1] == '-' ? strpbrk(at, "\n\r") : NULL;
        if (end == NULL)
            return at;
        at = end;
    }
}

static void scan_string(struct scanner *scanner)
{
    const char *at = scanner->next + 1;
    uint8_t *text = scanner->room;
    for (; at[0] != '\'' || at[1] == '\''; at += at[0] == '\'' ? 2 : 1) {
        if (*at == '\0' || (uint8_t)*at >= PATTERN_ANY_ONE) {
            reject(scanner, *at == '\0' ? "a string does not end" : "a string is not UTF-8");
            return;
        }
        *scanner->room++ = (uint8_t)*at;
    }
    scanner->next = at + 1;
    yield_literal(scanner, (struct value){VALUE_TEXT, .bytes = {text, (size_t)(scanner->room - text)}});
}

static void scan_real(struct scanner *scanner)
{
    char *end;
    double real = strtod(scanner->next, &end);
    scanner->next = end + is_one_of(*end, "dD");
    if (is_one_of(*end, "fF")) {
        real = strtof(scanner->start, NULL);
        scanner->next++;
    }
    if (isinf(real))
        reject(scanner, "a number is too large");
    else
        yield_literal(scanner, (struct value){VALUE_REAL, .real = real});
}

static void scan_integer(struct scanner *scanner, bool follows_minus)
{
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(scanner->next, &end, 0);
    scanner->next = end + is_one_of(*end, "lL");
    if (errno != 0 || magnitude > (uint64_t)INT64_MAX + follows_minus)
        reject(scanner, "a number is too large");
    else
        yield_literal(scanner, value_of_integer((int64_t)magnitude));
}

static void scan_number(struct scanner *scanner, bool follows_minus)
{
    const char *end = scanner->next + strspn(scanner->next, DIGITS);
    bool has_exponent = is_one_of(end[0], "eE") && is_digit(end[1 + is_one_of(end[1], "+-")]);
    if (*end == '.' || has_exponent || is_one_of(*end, "fFdD"))
        scan_real(scanner);
    else
        scan_integer(scanner, follows_minus);
}

static bool is_word(const char *text, size_t size, const char *word)
{
    return strlen(word) == size && strncasecmp(text, word, size) == 0;
}

static void scan_word(struct scanner *scanner)
{
    static const struct {
        const char *word;
        enum token token;
    } keywords[] = {
        {"NOT", TOKEN_NOT},    {"AND", TOKEN_AND},       {"OR", TOKEN_OR},         {"BETWEEN", TOKEN_BETWEEN},
        {"LIKE", TOKEN_LIKE},  {"ESCAPE", TOKEN_ESCAPE}, {"IN", TOKEN_IN},         {"IS", TOKEN_IS},
        {"NULL", TOKEN_NULL},  {"TRUE", TOKEN_LITERAL},  {"FALSE", TOKEN_LITERAL}, {"XPATH", TOKEN_BAD},
        {"XQUERY", TOKEN_BAD},
    };
    const char *word = scanner->next;
    while (is_letter(*scanner->next) || is_digit(*scanner->next))
        scanner->next++;
    size_t size = (size_t)(scanner->next - word);
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (!is_word(word, size, keywords[i].word))
            continue;
        scanner->token = keywords[i].token;
        scanner->value = (struct value){VALUE_FLAG, .flag = is_word(word, size, "TRUE")};
        scanner->problem = "XPATH and XQUERY are not supported";
        return;
    }
    scanner->token = TOKEN_NAME;
    scanner->value = (struct value){VALUE_TEXT, .bytes = {scanner->room, size}};
    scanner->room = put_u8(put_bytes(scanner->room, word, size), 0);
}

static void scan_symbol(struct scanner *scanner)
{
    static const struct {
        const char *text;
        enum token token;
        enum opcode opcode;
    } symbols[] = {
        {"/*", TOKEN_BAD, OP_CONSTANT},     {"<>", TOKEN_OPERATOR, OP_UNEQUAL},
        {"<=", TOKEN_OPERATOR, OP_AT_MOST}, {">=", TOKEN_OPERATOR, OP_AT_LEAST},
        {"<", TOKEN_OPERATOR, OP_LESS},     {">", TOKEN_OPERATOR, OP_GREATER},
        {"=", TOKEN_OPERATOR, OP_EQUAL},    {"+", TOKEN_OPERATOR, OP_ADD},
        {"-", TOKEN_OPERATOR, OP_SUBTRACT}, {"*", TOKEN_OPERATOR, OP_MULTIPLY},
        {"/", TOKEN_OPERATOR, OP_DIVIDE},   {"%", TOKEN_OPERATOR, OP_REMAINDER},
        {"(", TOKEN_OPEN, OP_CONSTANT},     {")", TOKEN_CLOSE, OP_CONSTANT},
        {",", TOKEN_COMMA, OP_CONSTANT},
    };
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        size_t size = strlen(symbols[i].text);
        if (strncmp(scanner->next, symbols[i].text, size) != 0)
            continue;
        scanner->next += size;
        scanner->token = symbols[i].token;
        scanner->opcode = symbols[i].opcode;
        scanner->problem = "a comment does not end";
        return;
    }
    reject(scanner, "this character has no meaning");
}

void selector_scan(struct scanner *scanner)
{
    bool follows_minus = scanner->token == TOKEN_OPERATOR && scanner->opcode == OP_SUBTRACT;
    const char *at = skip_blanks(scanner->next);
    scanner->start = scanner->next = at;
    if (*at == '\0')
        scanner->token = TOKEN_END;
    else if (*at == '\'')
        scan_string(scanner);
    else if (is_digit(at[0]) || (at[0] == '.' && is_digit(at[1])))
        scan_number(scanner, follows_minus);
    else if (is_letter(*at))
        scan_word(scanner);
    else
        scan_symbol(scanner);
}
