#include "client/cli/manage/listing.h"
#include "common/units.h"

enum {
    CELL_SIZE = 1024,
    PADDED_MAX = 60, /* a wider cell pushes its row along, not the whole column */
};

/* A list too long for the cell ends in dots. */
static void format_numbers(char out[CELL_SIZE], const json_t *list)
{
    int size = 0;
    size_t i = 0;
    for (; i < json_array_size(list) && size < CELL_SIZE - UNITS_TEXT_MAX; i++) {
        const json_t *number = json_array_get(list, i);
        size += json_is_integer(number) ? snprintf(out + size, UNITS_TEXT_MAX, "%s%lld", i > 0 ? " " : "",
                                                   json_integer_value(number))
                                        : snprintf(out + size, UNITS_TEXT_MAX, "%s-", i > 0 ? " " : "");
    }
    text_copy(out + size, (size_t)(CELL_SIZE - size), i < json_array_size(list) ? " ..." : "");
}

/* A NULL row is that of the headings. */
static const char *format_cell(char out[CELL_SIZE], const json_t *row, const char *const column[2])
{
    const json_t *value = json_object_get(row, column[1]);
    const char *text = row == NULL ? column[0] : json_text_at(value, "name", json_string_value(value));
    const char *ending = strrchr(column[1], '_');
    if (json_is_array(value))
        format_numbers(out, value);
    else if (json_is_integer(value) && json_integer_value(value) == 0 && text_begins_with(column[1], "keep_"))
        text_copy(out, CELL_SIZE, "unbounded");
    else if (json_is_integer(value) && ending != NULL && strcmp(ending, "_ms") == 0)
        units_format_age(out, json_count_at(row, column[1]));
    else if (json_is_integer(value))
        units_format_count(out, json_count_at(row, column[1]));
    else if (json_is_boolean(value))
        text_copy(out, CELL_SIZE, json_is_true(value) ? "yes" : "no");
    else
        text_escape(out, CELL_SIZE, text != NULL && text[0] != '\0' ? text : "-");
    return out;
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text != '\0'; text++)
        width += (*text & 0xC0) != 0x80;
    return width;
}

static size_t choose_columns(const char *const *columns[LISTING_COLUMNS_MAX + 1],
                             const struct listing *listing, const json_t *rows)
{
    static const char *const group[2] = {"GROUP", "group"};
    size_t count = 0;
    if (json_object_get(json_array_get(rows, 0), "group") != NULL)
        columns[count++] = group;
    for (size_t i = 0; i < LISTING_COLUMNS_MAX && listing->columns[i][0] != NULL; i++)
        columns[count++] = listing->columns[i];
    return count;
}

void listing_print_table(const struct listing *listing, const json_t *rows)
{
    size_t widths[LISTING_COLUMNS_MAX + 1] = {0};
    const char *const *columns[LISTING_COLUMNS_MAX + 1];
    size_t count = choose_columns(columns, listing, rows);
    char cell[CELL_SIZE];
    for (int is_printing = 0; is_printing <= 1; is_printing++) {
        for (size_t line = 0; line <= json_array_size(rows); line++) {
            for (size_t i = 0; i < count; i++) {
                format_cell(cell, line > 0 ? json_array_get(rows, line - 1) : NULL, columns[i]);
                size_t width = MINIMUM(width_of(cell), (size_t)PADDED_MAX);
                widths[i] = MAXIMUM(widths[i], width);
                if (is_printing)
                    printf("%s%*s", cell, i + 1 < count ? (int)(widths[i] - width + 2) : 1,
                           i + 1 < count ? "" : "\n");
            }
        }
    }
}

/* People get what the other groups have when one fails; a program gets nothing that it could take for all. */
int listing_run(void *arg)
{
    struct listing_config *config = arg;
    struct invocation *cli = &config->cli;
    struct api_query query = {config->listing->list, {"match", config->match}, json_array()};
    int exit_code = groups_conclude(&cli->api, groups_visit_all(&cli->api, group_fetch, &query));
    if (exit_code == EXIT_SUCCESS && cli->json)
        cli_print_json(json_pack("{sO}", query.list.key, query.rows));
    else if (!cli->json && (exit_code == EXIT_SUCCESS || json_array_size(query.rows) > 0))
        listing_print_table(config->listing, query.rows);
    json_decref(query.rows);
    return exit_code;
}
