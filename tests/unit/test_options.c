#include "broker/server/config.h"
#include "common/disk.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static struct broker_config config;
static struct error err;

static int load(const char *file_text, char *flag)
{
    char path[DISK_PATH_MAX];
    FILE *file = fopen(disk_path(path, test_folder(), "broker.conf"), "w");
    fputs(file_text, file);
    fclose(file);
    char *words[] = {"--config", path, flag};
    struct option_result result;
    config = (struct broker_config){0};
    return options_load(&broker_program.options, flag != NULL ? 3 : 2, words, &config, &result, &err);
}

static void flags_beat_variables_which_beat_the_file(void)
{
    setenv("TANDEMQ_PORT", "2", 1);
    setenv("TANDEMQ_REPLICATION_PORT", "2", 1);
    CU_ASSERT_EQUAL(load("port = 1\nreplication-port = 1\nadvertise-port = 1\n", "--port=3"), 0);
    unsetenv("TANDEMQ_PORT");
    unsetenv("TANDEMQ_REPLICATION_PORT");
    CU_ASSERT(config.port == 3 && config.replication_port == 2 && config.advertise_port == 1);
    CU_ASSERT_EQUAL(config.max_message_size, 64 * MIB);
}

static void files_are_read_as_people_save_them(void)
{
    CU_ASSERT_EQUAL(load("\xef\xbb\xbf# note\r\n\tMax_Message_Size\t=\t'2 MB' # why\r\n  data: \"/a "
                         "b#c\"\r\n\r\ngroup=\xc2\xa0g ; x",
                         NULL),
                    0);
    CU_ASSERT_EQUAL(config.max_message_size, 2 * MIB);
    CU_ASSERT_STRING_EQUAL(config.common.data, "/a b#c");
    CU_ASSERT_STRING_EQUAL(config.group, "g");
}

static void errors_name_the_place_and_the_nearest_option(void)
{
    static const char *const cases[][2] = {
        {"\nmin-copes = 2\n", "broker.conf:2: unknown option 'min-copes'; the nearest is 'min-copies'"},
        {"min-copies = 3\n", "broker.conf:1: min-copies: '3' is out of range: at most 2"},
        {"port = 1\nport = 2\n", "broker.conf:2: port is already set on line 1"},
        {"port = 1\rgroup = g\r", "lines end in CR alone"},
        {"port 1\n", "broker.conf:1: expected 'name = value'"},
        {"group = \"g\n", "the quotes do not enclose the whole value"},
        {"print-config = true\n", "unknown option 'print-config'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CU_ASSERT(load(cases[i][0], NULL) == ERR_INVALID && strstr(err.text, cases[i][1]) != NULL);
    CU_ASSERT(load("", "--port") == ERR_INVALID && strstr(err.text, "--port needs a value") != NULL);
}

static void the_printed_configuration_reads_back_the_same(void)
{
    char text[8192] = "";
    CU_ASSERT_EQUAL(load("data = '/a \"b\" ;c'\nnameservers = a,[::1]:5\nslave-timeout = 0.75s\n", NULL), 0);
    CU_ASSERT_EQUAL(broker_program.complete(&config, &err), 0);
    struct broker_config first = config;
    for (size_t i = 0, used = 0; i < broker_program.options.count; i++) {
        if (options_format(&broker_program.options.specs[i], &config, text + used, sizeof text - used)) {
            used = strlen(text);
            text[used++] = '\n';
        }
    }
    CU_ASSERT_EQUAL(load(text, NULL), 0);
    CU_ASSERT_STRING_EQUAL(config.common.data, first.common.data);
    CU_ASSERT(config.slave_timeout_ms == 750 && config.memory_limit == first.memory_limit);
    CU_ASSERT(config.nameservers.count == 2 &&
              address_equal(&config.nameservers.items[1], &first.nameservers.items[1]));
}

TESTS(TEST(flags_beat_variables_which_beat_the_file), TEST(files_are_read_as_people_save_them),
      TEST(errors_name_the_place_and_the_nearest_option),
      TEST(the_printed_configuration_reads_back_the_same));
