/* Recursive descent, one function for each level of precedence. Chains of operators are loops, so only
 * parentheses and unary operators recurse. After the first error every token is TOKEN_END. */
#include "broker/selector/internal.h"
#include "common/memory.h"

/* What an expression is known to yield. */
enum shape {
    SHAPE_ANY, /* a property */
    SHAPE_CONDITION,
    SHAPE_NUMBER,
    SHAPE_TEXT,
    SHAPE_NULL,
};

struct parser {
    struct scanner scanner;
    struct selector *selector;
    size_t program_capacity;
    size_t choice_count;
    size_t choice_capacity;
    struct bytes names[SELECTOR_NAMES_MAX];
    uint32_t name_count;
    unsigned depth;
    const char *problem;
    const char *problem_at;
    int limit; /* that the problem is about, or 0 */
};

typedef enum shape rule_fn(struct parser *parser);

static rule_fn parse_or;
static rule_fn parse_unary;

static void require(struct parser *parser, bool condition, const char *problem)
{
    if (condition || parser->problem != NULL)
        return;
    parser->problem = problem;
    parser->problem_at = parser->scanner.start;
    parser->scanner.token = TOKEN_END;
}

static void require_within(struct parser *parser, size_t amount, int limit, const char *problem)
{
    if (amount > (size_t)limit && parser->problem == NULL)
        parser->limit = limit;
    require(parser, amount <= (size_t)limit, problem);
}

static void advance(struct parser *parser)
{
    if (parser->problem != NULL)
        return;
    selector_scan(&parser->scanner);
    require(parser, parser->scanner.token != TOKEN_BAD, parser->scanner.problem);
}

static bool take(struct parser *parser, enum token token)
{
    if (parser->scanner.token != token)
        return false;
    advance(parser);
    return true;
}

static bool take_operator(struct parser *parser, enum opcode first, enum opcode last, enum opcode *opcode)
{
    *opcode = parser->scanner.opcode;
    return *opcode >= first && *opcode <= last && take(parser, TOKEN_OPERATOR);
}

static struct bytes take_string(struct parser *parser)
{
    struct value value = parser->scanner.value;
    require(parser, value.type == VALUE_TEXT && take(parser, TOKEN_LITERAL), "expected a string");
    return parser->problem == NULL ? value.bytes : (struct bytes){0};
}

/* The result lasts until the next call. */
static struct instruction *emit(struct parser *parser, enum opcode opcode)
{
    struct selector *selector = parser->selector;
    GROW(selector->program, parser->program_capacity, selector->length + 1);
    selector->program[selector->length] = (struct instruction){.opcode = opcode};
    return &selector->program[selector->length++];
}

static void require_condition(struct parser *parser, enum shape shape)
{
    require(parser, shape != SHAPE_NUMBER && shape != SHAPE_TEXT, "a number or a string is not a condition");
}

static void require_number(struct parser *parser, enum shape shape)
{
    require(parser, shape == SHAPE_ANY || shape == SHAPE_NUMBER, "ordering and arithmetic need numbers");
}

static enum shape parse_nested(struct parser *parser, rule_fn *rule)
{
    require_within(parser, parser->depth + 1, SELECTOR_DEPTH_MAX, "it is nested too deeply");
    if (parser->problem != NULL)
        return SHAPE_ANY;
    parser->depth++;
    enum shape shape = rule(parser);
    parser->depth--;
    return shape;
}

static void emit_lookup(struct parser *parser, struct value name)
{
    uint32_t number = 0;
    while (number < parser->name_count && bytes_compare(parser->names[number], name.bytes) != 0)
        number++;
    require_within(parser, number + 1, SELECTOR_NAMES_MAX, "it names too many different properties");
    if (number == parser->name_count && number < SELECTOR_NAMES_MAX)
        parser->names[parser->name_count++] = name.bytes;
    *emit(parser, OP_LOOKUP) = (struct instruction){OP_LOOKUP, .target = number, .value = name};
}

static enum shape parse_primary(struct parser *parser)
{
    struct value value = parser->scanner.value;
    if (take(parser, TOKEN_LITERAL)) {
        emit(parser, OP_CONSTANT)->value = value;
        return value.type == VALUE_TEXT   ? SHAPE_TEXT
               : value.type == VALUE_FLAG ? SHAPE_CONDITION
                                          : SHAPE_NUMBER;
    }
    if (take(parser, TOKEN_NULL)) {
        emit(parser, OP_CONSTANT);
        return SHAPE_NULL;
    }
    if (take(parser, TOKEN_NAME)) {
        require(parser, parser->scanner.token != TOKEN_OPEN, "functions are not supported");
        emit_lookup(parser, value);
        return SHAPE_ANY;
    }
    require(parser, take(parser, TOKEN_OPEN), "expected a value");
    enum shape shape = parse_nested(parser, parse_or);
    require(parser, take(parser, TOKEN_CLOSE), "expected ')'");
    return shape;
}

static enum shape parse_negated(struct parser *parser, rule_fn *operand)
{
    require_condition(parser, parse_nested(parser, operand));
    emit(parser, OP_NOT);
    return SHAPE_CONDITION;
}

static enum shape parse_unary(struct parser *parser)
{
    enum opcode sign;
    if (take(parser, TOKEN_NOT))
        return parse_negated(parser, parse_unary);
    if (!take_operator(parser, OP_ADD, OP_SUBTRACT, &sign))
        return parse_primary(parser);
    require_number(parser, parse_nested(parser, parse_unary));
    if (sign == OP_SUBTRACT)
        emit(parser, OP_NEGATE);
    return SHAPE_NUMBER;
}

static enum shape parse_arithmetic(struct parser *parser, rule_fn *operand, enum opcode first,
                                   enum opcode last)
{
    enum shape shape = operand(parser);
    for (enum opcode opcode; take_operator(parser, first, last, &opcode); shape = SHAPE_NUMBER) {
        require_number(parser, shape);
        require_number(parser, operand(parser));
        emit(parser, opcode);
    }
    return shape;
}

static enum shape parse_product(struct parser *parser)
{
    return parse_arithmetic(parser, parse_unary, OP_MULTIPLY, OP_REMAINDER);
}

static enum shape parse_sum(struct parser *parser)
{
    return parse_arithmetic(parser, parse_product, OP_ADD, OP_SUBTRACT);
}

static bool has_at(struct bytes text, size_t at, struct bytes part)
{
    return part.size > 0 && part.size <= text.size - at && memcmp(text.data + at, part.data, part.size) == 0;
}

/* Rewrites the pattern where it lies. An escape before anything but a wildcard or itself is no escape. */
static struct bytes compile_pattern(struct bytes pattern, struct bytes escape)
{
    uint8_t *out = (uint8_t *)pattern.data;
    size_t size = 0;
    for (size_t at = 0; at < pattern.size;) {
        size_t next = at + escape.size;
        if (has_at(pattern, at, escape) && next < pattern.size &&
            (pattern.data[next] == '%' || pattern.data[next] == '_' || has_at(pattern, next, escape))) {
            out[size++] = pattern.data[next];
            at = next + 1;
        } else {
            uint8_t byte = pattern.data[at++];
            out[size++] = byte == '%' ? PATTERN_ANY_RUN : byte == '_' ? PATTERN_ANY_ONE : byte;
        }
    }
    return (struct bytes){out, size};
}

static void parse_like(struct parser *parser)
{
    struct bytes pattern = take_string(parser);
    struct bytes escape = {0};
    require_within(parser, pattern.size, SELECTOR_PATTERN_MAX, "a LIKE pattern is too long");
    if (take(parser, TOKEN_ESCAPE)) {
        escape = take_string(parser);
        require(parser, selector_character_size(escape, 0) == escape.size, "ESCAPE needs one character");
    }
    emit(parser, OP_LIKE)->value = value_of_text(compile_pattern(pattern, escape));
}

static void parse_in(struct parser *parser, enum shape left)
{
    struct selector *selector = parser->selector;
    size_t first = parser->choice_count;
    require(parser, left == SHAPE_ANY, "IN needs a property before it");
    require(parser, take(parser, TOKEN_OPEN), "expected '('");
    do {
        GROW(selector->choices, parser->choice_capacity, parser->choice_count + 1);
        selector->choices[parser->choice_count++] = take_string(parser);
    } while (take(parser, TOKEN_COMMA));
    require(parser, take(parser, TOKEN_CLOSE), "expected ')'");
    struct instruction *in = emit(parser, OP_IN);
    in->target = (uint32_t)first;
    in->count = (uint32_t)(parser->choice_count - first);
    qsort(selector->choices + first, in->count, sizeof *selector->choices, selector_order_choices);
}

static void parse_between(struct parser *parser, enum shape left, bool negated)
{
    require_number(parser, left);
    require_number(parser, parse_sum(parser));
    require(parser, take(parser, TOKEN_AND), "expected AND");
    require_number(parser, parse_sum(parser));
    emit(parser, negated ? OP_NOT_BETWEEN : OP_BETWEEN);
}

/* Returns whether there was one. */
static bool parse_predicate(struct parser *parser, enum shape left)
{
    bool negated = take(parser, TOKEN_NOT);
    if (take(parser, TOKEN_BETWEEN)) {
        parse_between(parser, left, negated);
        return true;
    }
    if (take(parser, TOKEN_LIKE)) {
        parse_like(parser);
    } else if (take(parser, TOKEN_IN)) {
        parse_in(parser, left);
    } else {
        require(parser, !negated, "expected BETWEEN, LIKE or IN");
        return false;
    }
    if (negated)
        emit(parser, OP_NOT);
    return true;
}

static enum shape parse_comparison(struct parser *parser)
{
    for (enum shape shape = parse_sum(parser);; shape = SHAPE_CONDITION) {
        enum opcode opcode;
        if (take_operator(parser, OP_LESS, OP_AT_LEAST, &opcode)) {
            require_number(parser, shape);
            require_number(parser, parse_sum(parser));
            emit(parser, opcode);
        } else if (!parse_predicate(parser, shape)) {
            return shape;
        }
    }
}

static void parse_is_null(struct parser *parser)
{
    bool negated = take(parser, TOKEN_NOT);
    require(parser, take(parser, TOKEN_NULL), "expected NULL");
    emit(parser, OP_IS_NULL);
    if (negated)
        emit(parser, OP_NOT);
}

static enum shape parse_equality(struct parser *parser)
{
    for (enum shape left = parse_comparison(parser);; left = SHAPE_CONDITION) {
        enum opcode opcode;
        if (take(parser, TOKEN_IS)) {
            parse_is_null(parser);
            continue;
        }
        if (!take_operator(parser, OP_EQUAL, OP_UNEQUAL, &opcode))
            return left;
        enum shape right = parse_comparison(parser);
        require(parser, left != SHAPE_NULL && right != SHAPE_NULL, "nothing equals NULL; write IS NULL");
        if (left == SHAPE_CONDITION)
            require_condition(parser, right);
        emit(parser, opcode);
    }
}

static enum shape parse_not(struct parser *parser)
{
    return take(parser, TOKEN_NOT) ? parse_negated(parser, parse_not) : parse_equality(parser);
}

static enum shape parse_logic(struct parser *parser, rule_fn *operand, enum token token)
{
    struct selector *selector = parser->selector;
    enum shape shape = operand(parser);
    for (; take(parser, token); shape = SHAPE_CONDITION) {
        size_t skip = selector->length;
        require_condition(parser, shape);
        emit(parser, token == TOKEN_OR ? OP_SKIP_IF_TRUE : OP_SKIP_IF_FALSE);
        require_condition(parser, operand(parser));
        emit(parser, token == TOKEN_OR ? OP_OR : OP_AND);
        selector->program[skip].target = (uint32_t)selector->length;
    }
    return shape;
}

static enum shape parse_and(struct parser *parser)
{
    return parse_logic(parser, parse_not, TOKEN_AND);
}

static enum shape parse_or(struct parser *parser)
{
    return parse_logic(parser, parse_and, TOKEN_OR);
}

int selector_compile(struct selector **result, const char *text, struct error *err)
{
    bool converts_text = text_begins_with(text, SELECTOR_CONVERTS_TEXT);
    text += converts_text ? strlen(SELECTOR_CONVERTS_TEXT) : 0;
    size_t size = strnlen(text, SELECTOR_SIZE_MAX + 1);
    *result = NULL;
    if (size > SELECTOR_SIZE_MAX)
        return error_set(err, ERR_SYNTAX, "the selector is longer than %d bytes", SELECTOR_SIZE_MAX);
    if (strspn(text, " \t\n\r\f") == size)
        return 0;
    struct selector *selector = NEW(struct selector);
    selector->converts_text = converts_text;
    selector->has_jms_id = strstr(text, "'ID:") != NULL;
    selector->texts = memory_allocate(2 * size + 1);
    struct parser parser = {.scanner = {.next = text, .room = selector->texts}, .selector = selector};
    advance(&parser);
    require_condition(&parser, parse_or(&parser));
    require(&parser, parser.scanner.token == TOKEN_END, "expected an operator or the end");
    if (parser.problem == NULL) {
        selector->bytes = sizeof *selector + 2 * size + parser.program_capacity * sizeof *selector->program +
                          parser.choice_capacity * sizeof *selector->choices;
        selector->key = selector_find_key(selector);
        *result = selector;
        return 0;
    }
    selector_free(selector);
    error_format(err, "the selector is invalid at byte %td: %s", parser.problem_at - text + 1,
                 parser.problem);
    if (parser.limit != 0)
        error_append(err, "; the limit is %d", parser.limit);
    return ERR_SYNTAX;
}

void selector_count_in(struct selector *selector, size_t *tally)
{
    if (selector == NULL)
        return;
    selector->tally = tally;
    *tally += selector->bytes;
}

void selector_free(struct selector *selector)
{
    if (selector == NULL)
        return;
    if (selector->tally != NULL)
        *selector->tally -= selector->bytes;
    free(selector->program);
    free(selector->choices);
    free(selector->texts);
    free(selector);
}

bool selector_has_jms_id(const struct selector *selector)
{
    return selector != NULL && selector->has_jms_id;
}
