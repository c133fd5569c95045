// The form that asks for a user's name and password.
import {logIn} from './api.js';
import {box, make} from './parts.js';

/** @returns {HTMLElement} */
export function loginForm() {
    const user = make(
        'input',
        {placeholder: 'User', ariaLabel: 'User', autocomplete: 'username', required: true, autofocus: true});
    const password = make('input', {
        type: 'password',
        placeholder: 'Password',
        ariaLabel: 'Password',
        autocomplete: 'current-password',
        required: true
    });
    const form = make('form', {className: 'stack'}, make('h1', {}, 'Log in'), user, password,
                      make('button', {className: 'primary'}, 'Log in'));
    form.onsubmit = event => {
        event.preventDefault();
        logIn(user.value, password.value);
        dispatchEvent(new Event('hashchange'));
    };
    return box('card login', form);
}
