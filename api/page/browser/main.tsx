import { render } from 'preact';
import { Gate } from './gate.js';

render(<Gate />, document.body);
