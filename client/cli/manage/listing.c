#include "client/cli/manage/listing.h"

#include "client/cli/manage/groups.h"
#include "client/cli/messages/json.h"

#include <inttypes.h>

#define PAGE_SIZE "1000"

enum {
    CELL_SIZE = 1024,
    PADDED_MAX = 60, /* a wider cell pushes its row along, not the whole column */
};

static void add_rows(const struct api *api, json_t *rows, json_t *page)
{
    for (size_t i = 0; api->is_among_groups && i < json_array_size(page); i++)
        json_object_set_new(json_array_get(page, i), "group", json_string(api->target.group));
    json_array_extend(rows, page);
}

int listing_fetch(struct api *api, const struct listing *listing, const char *const filter[2], json_t *rows)
{
    size_t earlier = json_array_size(rows);
    for (bool has_more = true; has_more;) {
        char offset[32];
        json_t *answer = NULL;
        snprintf(offset, sizeof offset, "%zu", json_array_size(rows) - earlier);
        struct api_request request = {"GET", listing->route != NULL ? listing->route : listing->key,
                                      .parameters = {{"offset", listing->is_paged ? offset : NULL},
                                                     {"limit", listing->is_paged ? PAGE_SIZE : NULL}},
                                      .may_be_absent = true};
        if (filter != NULL)
            memcpy(request.parameters[2], filter, sizeof request.parameters[2]);
        int exit_code = api_call(api, &request, &answer);
        if (exit_code != EXIT_SUCCESS)
            return exit_code;
        json_t *page = json_object_get(answer, listing->key);
        add_rows(api, rows, page);
        has_more = listing->is_paged && json_array_size(page) > 0 &&
                   json_array_size(rows) - earlier < json_count_at(answer, "total");
        json_decref(answer);
    }
    return EXIT_SUCCESS;
}

static void format_age(char out[CELL_SIZE], uint64_t ms)
{
    static const struct {
        uint64_t ms;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "min"}, {1000, "s"}, {1, "ms"}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && ms < 2 * units[i].ms)
        i++;
    snprintf(out, CELL_SIZE, "%" PRIu64 "%s", ms / units[i].ms, units[i].name);
}

/* A list too long for the cell ends in dots. */
static void format_numbers(char out[CELL_SIZE], const json_t *list)
{
    enum {
        NUMBER_SIZE = 32
    };
    int size = 0;
    size_t i = 0;
    for (; i < json_array_size(list) && size < CELL_SIZE - NUMBER_SIZE; i++) {
        const json_t *number = json_array_get(list, i);
        size += json_is_integer(number) ? snprintf(out + size, NUMBER_SIZE, "%s%lld", i > 0 ? " " : "",
                                                   json_integer_value(number))
                                        : snprintf(out + size, NUMBER_SIZE, "%s-", i > 0 ? " " : "");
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
    else if (json_is_integer(value) && json_integer_value(value) == 0 &&
             strncmp(column[1], "keep_", strlen("keep_")) == 0)
        text_copy(out, CELL_SIZE, "unbounded");
    else if (json_is_integer(value) && ending != NULL && strcmp(ending, "_ms") == 0)
        format_age(out, json_count_at(row, column[1]));
    else if (json_is_integer(value))
        snprintf(out, CELL_SIZE, "%" PRIu64, json_count_at(row, column[1]));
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

struct fetching {
    const struct listing *listing;
    const char *filter[2];
    json_t *rows;
};

static int fetch_of_group(struct api *api, void *arg)
{
    const struct fetching *fetching = arg;
    return listing_fetch(api, fetching->listing, fetching->filter, fetching->rows);
}

/* People get what the other groups have when one fails; a program gets nothing that it could take for all. */
int listing_print(struct api *api, const struct listing *listing, const char *match)
{
    struct fetching fetching = {listing, {"match", match}, cli_need(json_array())};
    int exit_code = groups_conclude(api, groups_visit_all(api, fetch_of_group, &fetching));
    if (exit_code == EXIT_SUCCESS && api->json)
        json_print(json_pack("{sO}", listing->key, fetching.rows));
    else if (!api->json && (exit_code == EXIT_SUCCESS || json_array_size(fetching.rows) > 0))
        listing_print_table(listing, fetching.rows);
    json_decref(fetching.rows);
    return exit_code;
}
