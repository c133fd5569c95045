#include "client/cli/listing.h"

#include "client/cli/json.h"

#include <inttypes.h>

#define PAGE_SIZE "1000"

enum {
    CELL_SIZE = 1024,
    PADDED_MAX = 60, /* a wider cell pushes its row along, not the whole column */
};

static int fetch_all(struct api *api, const struct listing *listing, const char *match, json_t *rows)
{
    for (bool has_more = true; has_more;) {
        char offset[32];
        json_t *answer = NULL;
        snprintf(offset, sizeof offset, "%zu", json_array_size(rows));
        struct api_request request = {"GET", listing->route,
                                      .parameters = {{"match", match},
                                                     {"offset", listing->is_paged ? offset : NULL},
                                                     {"limit", listing->is_paged ? PAGE_SIZE : NULL}}};
        int exit_code = api_call(api, &request, &answer);
        if (exit_code != EXIT_SUCCESS)
            return exit_code;
        json_t *page = json_object_get(answer, listing->route);
        json_array_extend(rows, page);
        has_more = listing->is_paged && json_array_size(page) > 0 &&
                   json_array_size(rows) < json_count_at(answer, "total");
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

/* A NULL row is that of the headings. */
static const char *format_cell(char out[CELL_SIZE], const json_t *row, const char *const column[2])
{
    const json_t *value = json_object_get(row, column[1]);
    const char *text = row == NULL ? column[0] : json_text_at(value, "name", json_string_value(value));
    const char *ending = strrchr(column[1], '_');
    if (json_is_integer(value) && ending != NULL && strcmp(ending, "_ms") == 0)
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

static void print_table(const struct listing *listing, const json_t *rows)
{
    size_t widths[LISTING_COLUMNS_MAX] = {0};
    size_t count = 0;
    char cell[CELL_SIZE];
    while (count < LISTING_COLUMNS_MAX && listing->columns[count][0] != NULL)
        count++;
    for (int is_printing = 0; is_printing <= 1; is_printing++) {
        for (size_t line = 0; line <= json_array_size(rows); line++) {
            for (size_t i = 0; i < count; i++) {
                format_cell(cell, line > 0 ? json_array_get(rows, line - 1) : NULL, listing->columns[i]);
                size_t width = MINIMUM(width_of(cell), (size_t)PADDED_MAX);
                widths[i] = MAXIMUM(widths[i], width);
                if (is_printing)
                    printf("%s%*s", cell, i + 1 < count ? (int)(widths[i] - width + 2) : 1,
                           i + 1 < count ? "" : "\n");
            }
        }
    }
}

int listing_print(struct api *api, const struct listing *listing, const char *match)
{
    json_t *rows = cli_need(json_array());
    int exit_code = fetch_all(api, listing, match, rows);
    if (exit_code == EXIT_SUCCESS && api->json)
        json_print(json_pack("{sO}", listing->route, rows));
    else if (exit_code == EXIT_SUCCESS)
        print_table(listing, rows);
    json_decref(rows);
    return exit_code;
}
