/* The versions of what a group of brokers stores and replicates. docs/storage.md says what each adds. */
#pragma once

enum data_format {
    DATA_FORMAT_1 = 1,
    DATA_FORMAT_2 = 2,
    DATA_FORMAT_NEWEST = DATA_FORMAT_2,
};
