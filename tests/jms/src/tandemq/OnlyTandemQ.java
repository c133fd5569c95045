package tandemq;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/** A test, or a class of them, that is skipped against a reference broker. The value says why. */
@Retention(RetentionPolicy.RUNTIME)
@interface OnlyTandemQ {
    String value();
}
