#include "common/secret.h"

#include "common/text.h"

/* ERR_NOT_FOUND, with no text, at the end of the file. */
static int read_line(char line[SECRET_SIZE_MAX + 1], FILE *file, const char *path, struct error *err)
{
    char text[sizeof BYTE_ORDER_MARK + SECRET_SIZE_MAX + sizeof "\r"];
    size_t size = 0;
    int next = 0;
    while (size + 1 < sizeof text && (next = getc(file)) != EOF && next != '\n')
        text[size++] = (char)next;
    if (ferror(file))
        return error_from_errno(err, "cannot read %s", path);
    if (next == EOF && size == 0)
        return ERR_NOT_FOUND;
    size -= size > 0 && text[size - 1] == '\r';
    text[size] = '\0';
    size_t start = bytes_order_mark_size((struct bytes){(uint8_t *)text, size});
    if (size - start > SECRET_SIZE_MAX || !bytes_are_text((struct bytes){(uint8_t *)text, size}))
        return error_set(err, ERR_INVALID, "a line of %s is not UTF-8 text of at most %d bytes", path,
                         SECRET_SIZE_MAX);
    text_copy(line, SECRET_SIZE_MAX + 1, text + start);
    return 0;
}

int secret_read_from(char secret[SECRET_SIZE_MAX + 1], FILE *file, const char *name, struct error *err)
{
    int rc = read_line(secret, file, name, err);
    if (rc == ERR_NOT_FOUND || (rc == 0 && secret[0] == '\0'))
        return error_set(err, ERR_INVALID, "the first line of %s is empty", name);
    return rc;
}

int secret_read(char secret[SECRET_SIZE_MAX + 1], const char *path, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_from_errno(err, "cannot read %s", path);
    char more[SECRET_SIZE_MAX + 1] = "";
    int rc = secret_read_from(secret, file, path, err);
    while (rc == 0 && read_line(more, file, path, err) == 0)
        if (more[0] != '\0')
            rc = error_set(err, ERR_INVALID, "%s must hold one line, and no comment", path);
    fclose(file);
    return rc;
}

static int add_secret(struct cluster_secrets *secrets, const char *line, const char *path, struct error *err)
{
    if (line[0] == '#')
        return error_set(err, ERR_INVALID, "%s has a line that begins with #, and can hold no comment", path);
    if (strlen(line) < CLUSTER_SECRET_SIZE_LEAST)
        return error_set(err, ERR_INVALID, "a secret in %s has under %d characters", path,
                         CLUSTER_SECRET_SIZE_LEAST);
    if (secrets->count == CLUSTER_SECRETS_MAX)
        return error_set(err, ERR_INVALID, "%s has more than %d secrets", path, CLUSTER_SECRETS_MAX);
    text_copy(secrets->at[secrets->count++], sizeof secrets->at[0], line);
    return 0;
}

int cluster_secrets_read(struct cluster_secrets *secrets, const char *path, struct error *err)
{
    char line[SECRET_SIZE_MAX + 1] = "";
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_from_errno(err, "cannot read %s", path);
    int rc = 0;
    secrets->count = 0;
    while (rc == 0 && (rc = read_line(line, file, path, err)) == 0)
        rc = line[0] != '\0' ? add_secret(secrets, line, path, err) : 0;
    fclose(file);
    if (rc != ERR_NOT_FOUND)
        return rc;
    return secrets->count > 0 ? 0 : error_set(err, ERR_INVALID, "%s is empty", path);
}
