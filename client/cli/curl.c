#include "client/cli/curl.h"

#include "client/cli/cli.h"

#include <dlfcn.h>

#define CURL_FILE "libcurl.so.4"

static void *need(void *found)
{
    if (found == NULL)
        exit(cli_fail(EXIT_FAILURE, "this command needs libcurl: %s", dlerror()));
    return found;
}

const struct curl_library *curl_library(void)
{
    static struct curl_library library;
    if (library.free != NULL)
        return &library;
    void *handle = need(dlopen(CURL_FILE, RTLD_NOW));
    library = (struct curl_library){
        .easy_init = need(dlsym(handle, "curl_easy_init")),
        .easy_setopt = need(dlsym(handle, "curl_easy_setopt")),
        .easy_perform = need(dlsym(handle, "curl_easy_perform")),
        .easy_getinfo = need(dlsym(handle, "curl_easy_getinfo")),
        .easy_escape = need(dlsym(handle, "curl_easy_escape")),
        .easy_strerror = need(dlsym(handle, "curl_easy_strerror")),
        .easy_cleanup = need(dlsym(handle, "curl_easy_cleanup")),
        .free = need(dlsym(handle, "curl_free")),
    };
    return &library;
}
