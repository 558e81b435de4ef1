/* Dates and times in their usual spellings, read well enough to tell which of two is the later. */
#include <string.h>

#include "number.h"

/* English, German, French, Spanish, Italian and Dutch, with a space on both sides of each word. */
static const char *const MONTHS[] = {
    " jan january januar janv janvier ene enero gen gennaio januari ",
    " feb february februar févr février febrero febbraio februari ",
    " mar march mär märz mrz mars marzo mrt maart ",
    " apr april avr avril abr abril aprile ",
    " may mai mayo mag maggio mei ",
    " jun june juni juin junio giu giugno ",
    " jul july juli juil juillet julio lug luglio ",
    " aug august août ago agosto augustus ",
    " sep sept september septembre septiembre set settembre ",
    " oct october okt oktober octobre octubre ott ottobre ",
    " nov november novembre noviembre ",
    " dec december dez dezember déc décembre dic diciembre dicembre "};
static const char FILLERS[] = " t st nd rd th of at de 年 月 日 mon tue wed thu fri sat sun "
                              "monday tuesday wednesday thursday friday saturday sunday ";

typedef struct {
    int64_t part[3]; /* the numbers outside the clock, as written */
    int digits[3], parts, parts_before_clock;
    int month, has_clock, hour;
    char period; /* 'q' or 'w' if the date counts quarters or weeks */
    int period_number;
    double seconds; /* past the hour, less the zone's offset */
} fields;

static int is_letter(char c) { return (unsigned char)((c | 32) - 'a') < 26 || c & 0x80; }

static const char *read_digits(const char *p, int64_t *value) {
    int64_t sum = 0;
    for (; is_digit(*p); p++) sum = sum < INT64_MAX / 20 ? sum * 10 + (*p - '0') : sum;
    *value = sum;
    return p;
}

/* From the end of the hour. Its mark is a colon, or after a whole date also a point, a hyphen or an h. */
static const char *read_clock(const char *p, int64_t hour, fields *f) {
    int64_t minute = 0, second = 0;
    char mark = *p;
    if (mark && is_digit(p[1])) p = read_digits(p + 1, &minute);
    if (mark && *p == mark) p = read_digits(p + 1, &second);
    if (hour > 9999 || minute > 59 || second > 60) return NULL;
    f->has_clock = 1;
    f->parts_before_clock = f->parts;
    f->hour = hour;
    f->seconds = minute * 60 + second;
    double unit = 1;
    if ((*p == '.' || *p == ',' || *p == ':') && is_digit(p[1]))
        for (p++; is_digit(*p); p++) f->seconds += (*p - '0') * (unit *= 0.1);
    return p;
}

static const char *read_zone(const char *sign, fields *f) {
    int64_t hours, minutes = 0;
    const char *p = read_digits(sign + 1, &hours);
    if (p - sign > 3) minutes = hours % 100, hours /= 100;
    else if (*p == ':') p = read_digits(p + 1, &minutes);
    f->seconds += (*sign == '-' ? 1 : -1) * (hours * 3600.0 + minutes * 60.0);
    return p;
}

static const char *read_word(const char *p, fields *f) {
    if (*p == 'T' && is_digit(p[1]) && f->parts) return p + 1;
    char word[16] = " ";
    int length = 0;
    for (; is_letter(*p) && length < 13; p++) word[++length] = *p & 0x80 ? *p : *p | 32;
    word[length + 1] = ' ';
    if (f->has_clock && (!strcmp(word, " am ") || !strcmp(word, " pm "))) {
        f->hour = f->hour % 12 + (word[1] == 'p') * 12;
        return p;
    }
    if (f->parts_before_clock) return p; /* a zone's name */
    if (length == 1 && (word[1] == 'q' || word[1] == 'w') && is_digit(*p)) {
        int64_t number;
        p = read_digits(p, &number);
        f->period = word[1];
        f->period_number = number;
        return number <= 53 ? p : NULL;
    }
    for (int month = 0; month < 12; month++)
        if (strstr(MONTHS[month], word)) return f->month = month + 1, p;
    return f->has_clock || strstr(FILLERS, word) ? p : NULL;
}

static int read_fields(const char *p, fields *f) {
    while (p && *p) {
        if (is_digit(*p)) {
            int64_t value;
            const char *first = p;
            p = read_digits(p, &value);
            int is_hour = *p == ':' ? is_digit(p[1]) : f->parts == 3 && value < 25 && strchr(".-h", *p);
            int beside_number = f->parts && !f->month && first[-1] == ' ' && is_digit(first[-2]); /* 8 10 */
            if (is_hour && !f->has_clock) p = read_clock(p, value, f);
            else if (f->parts == 3 || beside_number) return 0;
            else f->part[f->parts] = value, f->digits[f->parts++] = p - first;
        } else if (f->has_clock && (*p == '+' || *p == '-') && is_digit(p[1]) &&
                   f->parts == f->parts_before_clock) {
            p = read_zone(p, f);
        } else if (is_letter(*p)) {
            p = read_word(p, f);
        } else {
            p = strchr(" -/._'()[]", *p) || (*p == ',' && p[1] == ' ') ? p + 1 : NULL;
        }
    }
    return p != NULL;
}

static int32_t day_number(int32_t year, int32_t month, int32_t day) {
    year -= month < 3; /* years that start in March end with their leap day */
    return year * 365 + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5 + day;
}

/* The meaning of each number outside the clock: y, m or d. */
static const char *roles(const fields *f, kaf_text_order order, int *flags) {
    int year_first = f->parts && f->digits[0] == 4, year_last = f->parts && f->digits[f->parts - 1] == 4;
    if (f->period) return f->parts == 1 && year_first ? "y" : NULL;
    if (f->parts == 0) return f->month || f->has_clock ? "" : NULL;
    if (f->month ? f->parts == 3 : f->parts == 1) return NULL;
    if (year_first) return f->month ? "yd" : "ymd";
    if (year_last && f->parts + !!f->month < 3) return "my";
    if (year_last && f->month) return "dy";
    *flags |= KAF_TEXT_USED_ORDER;
    if (order == KAF_TEXT_YEAR_FIRST) return f->month ? "yd" : "ymd";
    return f->month ? "dy" : order == KAF_TEXT_DAY_FIRST ? "dmy" : "mdy";
}

static double to_seconds(fields *f, kaf_text_order order, int *flags) {
    if (f->parts && f->digits[0] == 8) { /* 20240131, or 20240131T235900 */
        if (f->parts == 2 && f->digits[1] == 6)
            f->hour = f->part[1] / 10000, f->seconds = f->part[1] / 100 % 100 * 60 + f->part[1] % 100;
        f->part[2] = f->part[0] % 100, f->part[1] = f->part[0] / 100 % 100, f->part[0] /= 10000;
        f->digits[0] = 4, f->digits[1] = f->digits[2] = 2, f->parts = 3;
    }
    const char *role = roles(f, order, flags);
    if (!role) return NAN;
    int year = -1, month = f->month ? f->month : 1, day = 1;
    for (int i = 0; i < f->parts; i++) {
        if (f->digits[i] > 2 && (role[i] != 'y' || f->digits[i] != 4 || f->part[i] < 1000)) return NAN;
        *(role[i] == 'y' ? &year : role[i] == 'm' ? &month : &day) = f->part[i];
    }
    if (month < 1 || month > 12 || day < 1 || day > 31) return NAN;
    double seconds = f->hour * 3600.0 + f->seconds;
    if (!f->parts && !f->month) return *flags |= KAF_TEXT_NO_DATE, seconds;
    if (year < 0) *flags |= KAF_TEXT_NO_YEAR, year = 2000;
    if (year < 100) *flags |= KAF_TEXT_NO_CENTURY, year += year < 69 ? 2000 : 1900;
    day += f->period_number * (f->period == 'q' ? 90 : 6); /* in order, and inside its year */
    return day_number(year, month, day) * 86400.0 + seconds;
}

int kaf_text_times(const char *strings, int32_t width, int64_t count, kaf_text_order order, double *seconds) {
    char cell[64] = {0};
    int flags = 0;
    size_t length = width < (int)sizeof cell ? (size_t)width : sizeof cell - 1;
    for (int64_t i = 0; i < count; i++, strings += width) {
        fields f = {0};
        int raised = 0;
        memcpy(cell, strings, length);
        seconds[i] = read_fields(cell, &f) ? to_seconds(&f, order, &raised) : NAN;
        flags |= isnan(seconds[i]) ? raised & KAF_TEXT_USED_ORDER : raised;
    }
    return flags;
}
