/* libcurl, loaded when it is first needed: it and its two dozen libraries would slow the start of every
 * command. */
#pragma once

#include <curl/curl.h>

struct curl_library {
    CURL *(*easy_init)(void);
    CURLcode (*easy_setopt)(CURL *curl, CURLoption option, ...);
    CURLcode (*easy_perform)(CURL *curl);
    CURLcode (*easy_getinfo)(CURL *curl, CURLINFO info, ...);
    char *(*easy_escape)(CURL *curl, const char *text, int size);
    const char *(*easy_strerror)(CURLcode code);
    void (*easy_cleanup)(CURL *curl);
    void (*free)(void *memory);
};

/* Says so and exits if it is not installed. */
const struct curl_library *curl_library(void);
